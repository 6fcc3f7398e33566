#include "driver/lsp/transport.h"

#include <stdlib.h>
#include <strings.h>

#include "support/source.h"

enum { END_OF_INPUT = -2, NO_LENGTH = -1 };

static void send_message(FILE *out, json_t *message) {
    char *body = json_dumps(message, JSON_COMPACT);
    if (body) fprintf(out, "Content-Length: %zu\r\n\r\n%s", strlen(body), body);
    fflush(out);
    free(body);
    json_decref(message);
}

void rpc_reply(FILE *out, json_t *id, json_t *result) {
    send_message(out, json_pack("{ss sO? so?}", "jsonrpc", "2.0", "id", id, "result", result));
}

void rpc_reply_error(FILE *out, json_t *id, RpcError code, const char *message) {
    send_message(out, json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message",
                                json_text(message)));
}

void rpc_notify(FILE *out, const char *method, json_t *params) {
    send_message(out, json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params));
}

void rpc_request(FILE *out, const char *method, json_t *params) {
    send_message(out, json_pack("{ss ss ss so*}", "jsonrpc", "2.0", "id", method, "method", method, "params", params));
}

// Reads up to the blank line, and returns the length that the header gives. The field may follow other text on its
// line: after a message with a wrong length, that is how the next one is found.
static long long read_header(FILE *in) {
    static const char field[] = "Content-Length:";
    long long length = END_OF_INPUT;
    char *line = NULL, *end;
    size_t capacity = 0;
    bool is_complete = false;
    for (ssize_t size; !is_complete && (size = getline(&line, &capacity, in)) >= 0;) {
        const char *value = strcasestr(line, field);
        if (strspn(line, "\r\n") == (size_t)size) {
            is_complete = length != END_OF_INPUT;
        } else if (value) {
            value += strlen(field);
            length = strtoll(value, &end, 10);
            if (end == value || length < 0 || length > 2LL * MAX_SOURCE_BYTES || !strchr("\r\n \t", *end))
                length = NO_LENGTH;
        } else {
            length = MAX(length, NO_LENGTH);
        }
    }
    free(line);
    return is_complete ? length : END_OF_INPUT;
}

// Which half of a surrogate pair the escape at `text` is: 1, 2, or 0 for neither. The text ends with a NUL.
static int surrogate_half(const char *text) {
    if (strncasecmp(text, "\\ud", 3) != 0 || strspn(text + 3, "0123456789abcdefABCDEF") < 3) return 0;
    return strchr("89abAB", text[3]) ? 1 : strchr("cdefCDEF", text[3]) ? 2 : 0;
}

// An editor's text may hold half of a surrogate pair, which jansson refuses. Losing that edit would leave the server
// with another text than the client's for good. So each becomes U+FFFD, which is one UTF-16 code unit too.
static void replace_lone_surrogates(char *body) {
    static const char replacement[6] = {'\\', 'u', 'F', 'F', 'F', 'D'};
    for (char *c = body; (c = strchr(c, '\\')) && c[1]; c += 2) {
        int half = surrogate_half(c);
        if (half == 1 && surrogate_half(c + sizeof replacement) == 2) c += sizeof replacement;
        else if (half) memcpy(c, replacement, sizeof replacement);
    }
}

json_t *rpc_receive(FILE *in, FILE *out) {
    for (long long length; (length = read_header(in)) != END_OF_INPUT;) {
        char *body = length == NO_LENGTH ? NULL : malloc((size_t)length + 1);
        if (!body) {
            rpc_reply_error(out, NULL, RPC_PARSE_ERROR, "the header has no usable Content-Length");
            continue;
        }
        json_error_t error;
        bool is_whole = fread(body, 1, (size_t)length, in) == (size_t)length;
        body[length] = '\0';
        if (is_whole) replace_lone_surrogates(body);
        json_t *message = is_whole ? json_loadb(body, (size_t)length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error) : NULL;
        free(body);
        if (message || !is_whole) return message;
        rpc_reply_error(out, NULL, RPC_PARSE_ERROR, error.text);
    }
    return NULL;
}
