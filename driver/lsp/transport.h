// JSON-RPC messages, framed as the Language Server Protocol has them.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "support/json.h"

typedef enum RpcError {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_NOT_INITIALISED = -32002,
    RPC_REQUEST_FAILED = -32803,
} RpcError;

// The next message, or NULL at the end of the input. One that cannot be read gets an error reply and is passed over.
json_t *rpc_receive(FILE *in, FILE *out);

// These take over `result` and `params`. An `id` may be NULL.
void rpc_reply(FILE *out, json_t *id, json_t *result);
void rpc_reply_error(FILE *out, json_t *id, RpcError code, const char *message);
void rpc_notify(FILE *out, const char *method, json_t *params);
// The method serves as the id, as no answer is ever read. `params` may be NULL.
void rpc_request(FILE *out, const char *method, json_t *params);
