#include "formats/format.h"

#include "formats/onnx/import.h"
#include "formats/tflite/import/import.h"
#include "formats/tosa/import.h"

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

const char *model_extensions_text(Arena *arena) {
    Text text = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (i > 0) text_append(&text, i + 1 < COUNT_OF(formats) ? ", " : " or ");
        text_append(&text, formats[i].extension);
    }
    return text_string(&text);
}
