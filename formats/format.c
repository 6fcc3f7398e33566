#include "formats/format.h"

#include "formats/onnx/import.h"
#include "formats/tflite/import/import.h"
#include "formats/tosa/import.h"
#include "support/file.h"

static const ModelFormat formats[] = {
    {.extension = ".tflite", .recognise = tflite_recognise, .import = import_tflite},
    {.extension = ".tosa", .recognise = tosa_recognise, .import = import_tosa},
    {.extension = ".onnx", .recognise = onnx_recognise, .import = import_onnx},
};

const ModelFormat *model_format_of(const char *path, Bytes file) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i].recognise(file)) return &formats[i];
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (str_ends_with(path, formats[i].extension)) return &formats[i];
    return NULL;
}

static bool has_at(Bytes file, size_t offset, const char *signature) {
    return file.size >= offset + strlen(signature) && memcmp(file.data + offset, signature, strlen(signature)) == 0;
}

bool refuse_pytorch_file(Context *ctx, const char *path, Bytes file) {
    bool is_archive = has_at(file, 0, "PK\3\4"), is_pickle = has_at(file, 0, "\x80\2");
    if (has_at(file, 4, "ET12") && path_has_extension(path, ".pte")) {
        error_in(ctx, path, "this is an ExecuTorch program, which has been compiled already");
        add_help(ctx, "call `npus.replace_vela()` in the Python script that makes it");
        return true;
    }
    if ((!is_archive && !is_pickle) || !path_has_extension(path, ".pt .pth .pt2 .ckpt .bin")) return false;
    error_in(ctx, path, "this is a file of PyTorch's own, which only PyTorch can read");
    add_help(ctx, "load it there, and give the module to `torch.onnx.export` or to `npus.load`");
    return true;
}

const char *model_extensions_text(Arena *arena) {
    Text text = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (i > 0) text_append(&text, i + 1 < COUNT_OF(formats) ? ", " : " or ");
        text_append(&text, formats[i].extension);
    }
    return text_string(&text);
}
