// TFLite Micro itself stops at start-up when it lacks a kernel or resource variables, so those needs are only
// announced. It has no such check for state in a planned arena, so the file brings its own.
#include "codegen/ethosu/firmware/runtime.h"

#include "formats/tflite/micro_kernels.h"

static const char STATE_GUARD_NAME[] = "npus_state_needs_tflite_micro_2024";

// The NPU finds a variable at its planned offset in the arena. TFLite Micro has put it there since February 2023.
// Before that it kept and reset a copy elsewhere, and the NPU started from whatever the arena held. A .tflite cannot
// ask for a version of the runtime, but `AllocateTensors` fails on an element type that it does not know, and the first
// one added after that change is bfloat16, in March 2024. So the guard is an unused tensor of that type.
//
// On Linux, a delegate of LiteRT runs the larger NPUs, and NXP's copies no variable back from one. LiteRT refuses a
// variable that has data and TFLite Micro does not, so for those NPUs the guard is such a variable too.
void runtime_guard_state_in_place(Exporter *exporter, const EthosuConfig *config) {
    static const uint16_t zero = 0;
    TfliteTensor guard = {
        .name = STATE_GUARD_NAME,
        .value = {.dtype = PLAIN(SCALAR_BFLOAT16), .shape = {.rank = 1, .dims = {1}}, .data = (void *)&zero},
        .is_variable = config->product != ETHOSU_U55,
    };
    export_keep_tensor(exporter, export_add_tensor(exporter, guard));
}

static void append_to_list(Text *list, const char *item) {
    text_printf(list, "%s%s", list->length ? ", " : "", item);
}

RuntimeNeeds runtime_needs(Context *ctx, const TfliteModel *model) {
    RuntimeNeeds needs = {0};
    Text operators = {.arena = ctx->arena}, missing = {.arena = ctx->arena};
    Map listed = {0};
    vec_each(subgraph, &model->subgraphs) {
        vec_each(op, &subgraph->operators) {
            Name name = intern(ctx, tflite_operator_name(op));
            if (map_get(&listed, name)) continue;
            map_put(ctx->arena, &listed, name, name);
            append_to_list(&operators, name);
            if (!op->custom_name && !tflite_micro_has_kernel(name)) append_to_list(&missing, name);
        }
    }
    needs.operators = text_string(&operators);
    needs.missing_kernels = text_string(&missing);
    vec_each(tensor, &model->subgraphs.items[0].tensors) {
        needs.resource_variables += tensor->is_resource;
        needs.has_state_in_place |= str_equal(tensor->name, STATE_GUARD_NAME);
    }
    return needs;
}

void runtime_report_needs(Context *ctx, const char *path, const RuntimeNeeds *needs) {
    if (*needs->missing_kernels) {
        warning_at(ctx, NO_SPAN, "TFLite Micro has no kernel for %s, which the model leaves to the CPU",
                   needs->missing_kernels)
            ->path = path;
        add_note(ctx, "`AllocateTensors` fails unless the firmware registers a kernel of its own. LiteRT has one");
    }
    if (needs->resource_variables) {
        note_at(ctx, NO_SPAN, "the model keeps its state in %d resource variable%s", needs->resource_variables,
                plural(needs->resource_variables))
            ->path = path;
        add_note(ctx, "`AllocateTensors` fails unless the interpreter is given `MicroResourceVariables` for so many");
    }
    if (needs->has_state_in_place) {
        note_at(ctx, NO_SPAN,
                "the NPU keeps the model's state in the arena, which needs TFLite Micro of April 2024 or later")
            ->path = path;
        add_help(ctx, "other runtimes refuse the file at start-up. For those, compile with `--state resource`");
    }
}
