// The tile back end from top to bottom: split the graph between the NPU and the host, translate the NPU's operators
// into steps, plan the steps into kernels, schedule those as layers, emit each layer's commands, and write the .npub.
#include "codegen/tile/compile.h"

#include <inttypes.h>

#include "codegen/partition.h"
#include "codegen/tile/emit/barriers.h"
#include "codegen/tile/emit/flags.h"
#include "codegen/tile/emit/prefetch.h"
#include "codegen/tile/machine/description.h"
#include "codegen/tile/machine/npub.h"
#include "codegen/tile/ops/translate.h"
#include "codegen/tile/schedule/layers.h"
#include "sema/ir/made_up.h"
#include "sema/ir/print/print.h"
#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"

// Values that pass between the host and the NPU, and their steps.
typedef struct Ports {
    Nodes nodes;
    TileSteps steps;
} Ports;

typedef struct HostCall {
    const Segment *segment;
    Ports inputs, outputs;
} HostCall;

typedef struct Compiler {
    Context *ctx;
    Arena *arena; // is freed when the compilation ends
    const Machine *machine;
    Offload offload;
    Partition partition;
    Translator translator;
    Ports inputs, outputs;
    TileSteps kept; // the steps whose tensors the host writes, and the model's outputs
    Map host_calls; // from each STEP_HOST to its HostCall
    Npub npub;
    Compiled *compiled;
    bool is_estimate;
} Compiler;

// The bytes of all the memories on the chip, if none may be larger than `cap`.
static int64_t capped_bytes(const Machine *machine, int64_t cap) {
    int64_t total = 0;
    for (int i = 0; i < machine->memories.count; i++)
        if (i != machine->roles[ROLE_MAIN]) total += MIN(machine->memories.items[i].bytes, cap);
    return total * machine->cores.count;
}

// Under an SRAM limit, the largest memories on the chip are cut down to one size. That size is found bit by bit, as the
// largest with which the total keeps within the limit.
static const Machine *limited_machine(Arena *arena, const Machine *machine, int64_t limit) {
    if (limit == 0 || capped_bytes(machine, INT32_MAX) <= limit) return machine;
    int64_t cap = 0;
    for (int64_t bit = 1 << 30; bit > 0; bit /= 2)
        if (capped_bytes(machine, cap + bit) <= limit) cap += bit;
    Machine *limited = COPY_ARRAY(arena, Machine, machine, 1);
    TileMemory *memories = COPY_ARRAY(arena, TileMemory, machine->memories.items, machine->memories.count);
    for (int i = 0; i < machine->memories.count; i++)
        if (i != machine->roles[ROLE_MAIN]) memories[i].bytes = MIN(memories[i].bytes, cap);
    limited->memories.items = memories;
    return limited;
}

// Why no commands can be generated for `node`, or NULL. A node that the whole machine could run, and that only the SRAM
// limit keeps off the NPU, is reported as an error.
static const char *generator_refusal(const Compiler *compiler, const TileJob *job, const Map *refusals, Node *node) {
    Context *ctx = compiler->ctx;
    const char *reason = translate_refusal(ctx, compiler->machine, job->selections, refusals, node);
    if (reason && compiler->machine != compiler->npub.machine &&
        !translate_refusal(ctx, compiler->npub.machine, job->selections, refusals, node))
        error_at(ctx, node->span, "`--sram` leaves too little for %s: %s", node_text(ctx, node), reason);
    return reason;
}

// An operator runs on the NPU if an entry of the table covers it, and there is a way to generate it.
static Map find_refusals(Compiler *compiler, const TileJob *job) {
    Map refusals = {0};
    int mark = diagnostics_mark(compiler->ctx);
    block_each(node, job->function->body) {
        if (errors_since(compiler->ctx, mark)) break;
        if (node->kind == NODE_CALL && node_is_plumbing(node)) continue;
        const char *reason = map_get(job->refusals, node);
        if (node->kind != NODE_CALL) reason = "the NPU has no control flow";
        else if (map_get(&compiler->offload.by_node, node)) reason = generator_refusal(compiler, job, &refusals, node);
        else if (!reason) reason = target_refusal(job->target, node);
        if (reason) map_put(compiler->arena, &refusals, node, reason);
    }
    return refusals;
}

// Gives each of `nodes` a dense tensor in the main memory, which the host writes (STEP_INPUT) or reads (STEP_OUTPUT).
static bool add_ports(Compiler *compiler, const Nodes *nodes, StepKind kind, Ports *ports) {
    ports->nodes = *nodes;
    vec_each(each, nodes) {
        Node *node = *each;
        Shape shape = node->type->kind == TYPE_TENSOR && type_is_static(node->type) ? type_to_shape(node->type)
                                                                                    : (Shape){1, {-1}};
        if (!shape_fits(&shape, node->type->dtype.storage)) {
            error_at(compiler->ctx, node->span,
                     "%s passes through the NPU's memory, so it must be a tensor of known shape below 2 GiB",
                     node_text(compiler->ctx, node));
            add_note(compiler->ctx, "it is %s", type_text(compiler->ctx, node->type));
            return false;
        }
        TileStep *step = translated(&compiler->translator, node);
        compiler->translator.builder.node = node;
        if (kind == STEP_OUTPUT)
            step = step_new(&compiler->translator.builder, kind, step->scalar, &step->shape, &step, 1);
        vec_push(compiler->arena, &ports->steps, step);
        if (kind == STEP_INPUT || ports == &compiler->outputs) vec_push(compiler->arena, &compiler->kept, step);
    }
    return true;
}

static bool translate_segment(Compiler *compiler, const Segment *segment) {
    if (segment->on_npu) {
        vec_each(node, &segment->nodes)
            if (!translate_node(&compiler->translator, *node)) return false;
        return true;
    }
    HostCall *call = NEW(compiler->arena, HostCall);
    call->segment = segment;
    if (!add_ports(compiler, &segment->inputs, STEP_OUTPUT, &call->inputs)) return false;
    TileStep *step = step_new(&compiler->translator.builder, STEP_HOST, SCALAR_UNKNOWN, &(Shape){0},
                              call->inputs.steps.items, call->inputs.steps.count);
    map_put(compiler->arena, &compiler->host_calls, step, call);
    return add_ports(compiler, &segment->outputs, STEP_INPUT, &call->outputs);
}

// The node's name, or that of the first node after it that has one.
static const char *name_of(const Node *node) {
    while (!node->name && node->uses && node->uses->user->kind == NODE_CALL) node = node->uses->user;
    return node->name ? node->name : "result";
}

static NpubTensors port_tensors(Compiler *compiler, const Ports *ports) {
    NpubTensors tensors = {0};
    for (int i = 0; i < ports->steps.count; i++) {
        const TileStep *step = ports->steps.items[i];
        const Node *node = ports->nodes.items[i];
        vec_push(compiler->arena, &tensors,
                 (NpubTensor){
                     name_of(node), {node->type->dtype, step->shape}, step->home.area->address + step->home.offset});
    }
    return tensors;
}

// The host's operators travel as .npus text.
static bool add_host_segment(Compiler *compiler, const HostCall *call) {
    Context *ctx = compiler->ctx;
    const Segment *segment = call->segment;
    Function *function = function_new(ctx, intern(ctx, "main"), NO_SPAN);
    Builder builder = builder_at_end(ctx, function->body);
    Map images = {0};
    vec_each(input, &segment->inputs)
        map_put(ctx->arena, &images, *input,
                function_add_param(ctx, function, intern(ctx, name_of(*input)), (*input)->type, NO_SPAN));
    vec_each(node, &segment->nodes) {
        Node *copy = build_copy(&builder, *node, &images, NULL);
        if (!copy) return false;
        map_put(ctx->arena, &images, *node, copy);
        function->is_pure &= node_is_pure(copy);
    }
    Nodes results = {0};
    vec_each(output, &segment->outputs) vec_push(compiler->arena, &results, map_get(&images, *output));
    function_finish(ctx, function, build_tuple(&builder, results.items, results.count));

    Weights weights = {0};
    Text source = {.arena = compiler->arena};
    function_print(ctx, function, &(PrintOptions){.terse = true, .weights = &weights, .weights_path = HOST_WEIGHTS},
                   &source);
    NpubSegment packed = {.on_host = true,
                          .source = text_bytes(&source),
                          .weights = weights_to_file(ctx, &weights),
                          .inputs = port_tensors(compiler, &call->inputs),
                          .outputs = port_tensors(compiler, &call->outputs)};
    Map members = {0};
    vec_each(node, &segment->nodes) map_put(compiler->arena, &members, *node, *node);
    vec_each(entry, &compiler->partition.cpu_operators)
        if (map_get(&members, entry->node))
            vec_push(compiler->arena, &packed.operators, (HostOperator){entry->name, entry->reason});
    vec_push(compiler->arena, &compiler->npub.segments, packed);
    return packed.weights.size > 0;
}

// Appends the name of the offload entry that covers `node`, unless `last` shows that it was appended just before.
static void note_pattern(const Compiler *compiler, const Node *node, const Composite **last, Text *patterns) {
    const Composite *composite = map_get(&compiler->offload.by_node, node);
    if (!composite || composite == *last) return;
    text_printf(patterns, "%s%s", patterns->length ? ", " : "", composite->entry->composite);
    *last = composite;
}

// The nodes whose work the steps do, in order. A copy does no node's work.
static Nodes nodes_of(Arena *arena, const TileSteps *steps) {
    Nodes nodes = {0};
    vec_each(each, steps) {
        const TileStep *step = *each;
        if (step->kind == STEP_PRODUCT)
            vec_each(node, &step->product.absorbed) vec_push(arena, &nodes, *node);
        bool is_copy = step->kind == STEP_VECTOR && step->opcode == TILE_COPY;
        if (!is_copy && (nodes.count == 0 || vec_last(&nodes) != step->node)) vec_push(arena, &nodes, step->node);
    }
    return nodes;
}

// Records an emitted layer both for the report and for the .npub. It is shown as its first product, if it has one.
static void add_layer(Compiler *compiler, const TilePlan *plan, const TileLayer *scheduled) {
    Context *ctx = compiler->ctx;
    TileSteps steps = {0};
    for (int i = 0; i < scheduled->count; i++)
        vec_each(step, &plan->kernels.items[scheduled->first + i].steps) vec_push(compiler->arena, &steps, *step);
    Node *shown = vec_last(&steps)->node;
    int64_t weight_bytes = 0;
    for (int i = steps.count - 1; i >= 0; i--) {
        const TileStep *step = steps.items[i];
        if (step->kind != STEP_PRODUCT) continue;
        const Area *weights = step->operands.items[PRODUCT_B]->home.area;
        weight_bytes += weights->data ? weights->bytes : 0;
        shown = step->product.absorbed.count > 0 ? step->product.absorbed.items[0] : step->node;
    }

    Text patterns = {.arena = ctx->arena};
    const Composite *last = NULL;
    Nodes nodes = nodes_of(compiler->arena, &steps);
    vec_each(node, &nodes) {
        note_pattern(compiler, *node, &last, &patterns);
        if (!compiler->is_estimate && *node != shown) node_take_on(ctx, shown, node_provenance(ctx, *node));
    }
    const char *schedule = layer_text(ctx->arena, compiler->machine, scheduled);
    KernelReport report = report_layer(compiler->machine, scheduled);
    vec_push(ctx->arena, &compiler->compiled->layers,
             (Layer){.node = shown,
                     .weight_bytes = weight_bytes,
                     .schedule =
                         format(ctx->arena, "%s%s%s", text_string(&patterns), patterns.length ? ": " : "", schedule)});
    vec_push(ctx->arena, &compiler->npub.layers,
             (NpubLayer){.name = name_of(vec_last(&steps)->node),
                         .patterns = text_string(&patterns),
                         .schedule = schedule,
                         .macs = report.macs,
                         .roofline_cycles = report_roofline_cycles(compiler->machine, &report),
                         .compulsory_bytes = report_compulsory_bytes(&report)});
}

static void end_npu_segment(Compiler *compiler, const TilePlan *plan, Emitter *emitter) {
    if (emitter->commands.count == 0) return;
    Commands in_step = place_barriers(compiler->arena, compiler->machine, &emitter->commands, plan->work_bytes);
    NpubSegment segment = {.commands = place_flags(compiler->arena, compiler->machine, &in_step)};
    vec_push(compiler->arena, &compiler->npub.segments, segment);
    emitter->commands.count = 0;
}

// `numbers` has, for each of the plan's layers, how many of those before it run on the NPU.
static void add_buffers(Compiler *compiler, const TilePlan *plan, const int *numbers) {
    int last = MAX(compiler->npub.layers.count - 1, 0);
    vec_each(each, &plan->areas) {
        const Area *area = *each;
        vec_push(compiler->ctx->arena, &compiler->compiled->buffers,
                 (PlacedBuffer){.node = area->node,
                                .name = name_of(area->node),
                                .memory = machine_memory(compiler->machine, ROLE_MAIN)->name,
                                .offset = area->address,
                                .bytes = area->bytes,
                                .first_moment = MIN(numbers[area->first], last),
                                .last_moment = MIN(numbers[area->last], last)});
    }
}

static bool emit_layers(Compiler *compiler, const TilePlan *plan, const TileLayers *layers) {
    Emitter emitter = {.arena = compiler->arena, .machine = compiler->machine};
    int *numbers = NEW_ARRAY(compiler->arena, int, layers->count + 1);
    for (int i = 0, previous = 0; i < layers->count; i++) {
        const TileLayer *layer = &layers->items[i];
        const TileStep *step = plan->kernels.items[layer->first].steps.items[0];
        if (step->kind == STEP_HOST) {
            end_npu_segment(compiler, plan, &emitter);
            if (!add_host_segment(compiler, map_get(&compiler->host_calls, step))) return false;
            previous = 0;
        } else {
            int first = emitter.commands.count;
            emitter.layer = compiler->npub.layers.count;
            emit_layer(&emitter, layer);
            prefetch_constants(&emitter, previous, first, plan->work_bytes);
            add_layer(compiler, plan, layer);
            previous = first;
        }
        numbers[i + 1] = compiler->npub.layers.count;
    }
    end_npu_segment(compiler, plan, &emitter);
    add_buffers(compiler, plan, numbers);
    return true;
}

static bool check_main_memory(const Compiler *compiler, const TileJob *job, const TilePlan *plan) {
    const TileMemory *main = machine_memory(compiler->machine, ROLE_MAIN);
    if (plan->work_bytes + (int64_t)plan->constants.size <= main->bytes) return true;
    error_at(compiler->ctx, job->function->span,
             "the model needs %" PRId64 " bytes of %s for tensors and %zu for constants, but that has %" PRId64,
             plan->work_bytes, main->name, plan->constants.size, main->bytes);
    return false;
}

static bool compile_function(Compiler *compiler, const TileJob *job) {
    Context *ctx = compiler->ctx;
    int mark = diagnostics_mark(ctx);
    compiler->offload = target_offload(job->target, job->function);
    Map refusals = find_refusals(compiler, job);
    if (errors_since(ctx, mark)) return false;
    compiler->partition = partition_function(ctx, job->function, &refusals);
    compiler->compiled->statistics.cpu_operators = compiler->partition.cpu_operators;

    compiler->translator = (Translator){.builder = {.ctx = ctx, .arena = compiler->arena, .machine = compiler->machine},
                                        .selections = job->selections};
    if (!add_ports(compiler, &job->function->params, STEP_INPUT, &compiler->inputs)) return false;
    vec_each(segment, &compiler->partition.segments)
        if (!translate_segment(compiler, segment)) return false;
    if (!add_ports(compiler, &compiler->partition.results, STEP_OUTPUT, &compiler->outputs)) return false;

    TilePlan plan = plan_steps(&compiler->translator.builder, &compiler->kept);
    TileLayers layers = {0};
    if (!check_main_memory(compiler, job, &plan) ||
        !schedule_layers(ctx, compiler->arena, compiler->machine, &plan, &layers) ||
        !check_main_memory(compiler, job, &plan) || !emit_layers(compiler, &plan, &layers))
        return false;

    Npub *npub = &compiler->npub;
    npub->work_bytes = plan.work_bytes;
    npub->constants = plan.constants;
    npub->inputs = port_tensors(compiler, &compiler->inputs);
    npub->outputs = port_tensors(compiler, &compiler->outputs);
    npub->state_count = function_state_count(job->function);
    npub->is_made_up = function_is_made_up(job->function);
    vec_each(segment, &npub->segments)
        vec_each(command, &segment->commands)
            if (!check_encodable(job->target, npub->machine, *command, npub->layers.items[(*command)->layer].name))
                return false;
    compiler->compiled->file = npub_write(ctx, npub);
    return true;
}

bool tile_cpu_operators(Context *ctx, const TileJob *job, CpuOperators *operators) {
    Compiler compiler = {.ctx = ctx,
                         .arena = ctx->arena,
                         .machine = target_machine(job->target),
                         .offload = target_offload(job->target, job->function)};
    if (!compiler.machine) return false;
    compiler.npub.machine = compiler.machine;
    Map refusals = find_refusals(&compiler, job);
    *operators = partition_function(ctx, job->function, &refusals).cpu_operators;
    return true;
}

bool tile_compile(Context *ctx, const TileJob *job, Compiled *compiled) {
    const Machine *machine = target_machine(job->target);
    const PowerMode *power = machine ? machine_power_mode(ctx, machine, job->power) : NULL;
    if (!power) return false;
    if (job->goal.smallest)
        warning_at(ctx, NO_SPAN, "a tile NPU is always optimised for speed; `--sram` limits its memories");
    Arena *arena = arena_create(ctx);
    Compiler compiler = {.ctx = ctx,
                         .arena = arena,
                         .machine = limited_machine(arena, machine, job->goal.sram_limit),
                         .npub = {.machine = machine, .power = power},
                         .compiled = compiled,
                         .is_estimate = job->is_estimate};
    bool ok = compile_function(&compiler, job);
    arena_destroy(arena);
    return ok;
}
