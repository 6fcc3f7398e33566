// A plan in the user's terms: layers, what was chosen for each, and the buffers that are in use during them.
#include "codegen/ethosu/schedule/plan.h"

enum { NO_LAYER = -1 };

static const char *name_of(Context *ctx, const Node *node) {
    return node->name                ? node->name
           : node->kind == NODE_CALL ? format(ctx->arena, "R.%s", node->call.op->name)
                                     : "input";
}

static const char *schedule_text(Context *ctx, const Launch *launch) {
    const Group *group = launch->group;
    const EthosuExtent *block = &launch->work.block;
    Text text = {.arena = ctx->arena};
    if (!op_is_native(launch->step->node->call.op)) text_append(&text, "copy, ");
    text_printf(&text, "blocks of %dx%dx%d", block->height, block->width, block->depth);
    if (group->first < group->last) text_printf(&text, ", in a cascade of %d", group->last - group->first + 1);
    else if (group->stripe) text_printf(&text, ", stripes of %d row%s", group->stripe, plural(group->stripe));
    if (group->slice) text_printf(&text, ", slices of %d channels", group->slice);
    if (launch->chunk) text_append(&text, launch->load == NO_LOAD ? ", weights read in place" : ", weights in SRAM");
    if (launch->work.is_sparse) text_append(&text, ", 2:4 sparse");
    if (launch->work.fast_decoder) text_append(&text, ", fast decoder");
    for (int i = 0; i < launch->step->link_count; i++)
        text_printf(&text, "%s%s", i ? " and " : ", chained to ", name_of(ctx, launch->step->links[i].node));
    if (launch->step->maps[ETHOSU_OFM].bricks) text_append(&text, ", NHCWB16");
    return text_string(&text);
}

// Returns the layer of each launch. A turn of the CPU has none.
static int *list_layers(const Plan *plan, Compiled *compiled) {
    Context *ctx = plan->program->ctx;
    int *layers = NEW_ARRAY(plan->arena, int, plan->launches.count);
    Map by_node = {0}, counted = {0};
    for (int now = 0; now < plan->launches.count; now++) {
        const Launch *launch = &plan->launches.items[now];
        layers[now] = NO_LAYER;
        if (!launch->step->call) continue;
        const int *known = map_get(&by_node, launch->step->node);
        layers[now] = known ? *known : compiled->layers.count;
        if (!known) {
            vec_push(ctx->arena, &compiled->layers,
                     (Layer){launch->step->node, .schedule = schedule_text(ctx, launch)});
            map_put(plan->arena, &by_node, launch->step->node, &layers[now]);
        }
        if (!launch->chunk || map_get(&counted, launch->chunk) == launch->step->node) continue;
        map_put(plan->arena, &counted, launch->chunk, launch->step->node);
        compiled->layers.items[layers[now]].weight_bytes += (int64_t)launch->chunk->bytes.size;
    }
    return layers;
}

// Returns the moment of each launch. The launches of one layer share a moment, even where a cascade spreads them out.
static int *list_moments(const Plan *plan, const int *layers, Compiled *compiled) {
    int *moments = NEW_ARRAY(plan->arena, int, plan->launches.count);
    int *of_layer = NEW_ARRAY(plan->arena, int, compiled->layers.count), layers_begun = 0;
    for (int now = 0; now < plan->launches.count; now++) {
        int layer = layers[now];
        bool is_new = layer == NO_LAYER || layer == layers_begun;
        moments[now] = is_new ? compiled->moments.count : of_layer[layer];
        if (!is_new) continue;
        if (layer != NO_LAYER) of_layer[layers_begun++] = moments[now];
        vec_push(plan->program->ctx->arena, &compiled->moments,
                 (Moment){.layer = layer, .node = plan->launches.items[now].step->node});
    }
    return moments;
}

static const char *memory_of(const EthosuSystem *system, int region) {
    return system->ports[ethosu_region_port(system, region)].memory;
}

static void list_buffers(const Plan *plan, const int *moments, Compiled *compiled) {
    Context *ctx = plan->program->ctx;
    const EthosuSystem *system = plan->program->system;
    const Launch *launches = plan->launches.items;
    vec_each(buffer, &plan->program->buffers) {
        const Storage *storage = &plan->storage[(*buffer)->index];
        if (storage->first < 0) continue;
        int first = moments[storage->first], last = moments[storage->last];
        vec_push(ctx->arena, &compiled->buffers,
                 (PlacedBuffer){(*buffer)->node, name_of(ctx, (*buffer)->node), memory_of(system, (*buffer)->region),
                                storage->offset, storage->bytes, MIN(first, last), MAX(first, last)});
    }
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        const Node *node = launches[load->first_use].step->node;
        int first = moments[load->start], last = moments[load->last_use];
        vec_push(ctx->arena, &compiled->buffers,
                 (PlacedBuffer){node,
                                format(ctx->arena, "%s of %s",
                                       launches[load->first_use].chunk ? "weights" : "constants", name_of(ctx, node)),
                                memory_of(system, ethosu_sram_region(system)), load->offset, (int64_t)load->bytes.size,
                                MIN(first, last), MAX(first, last)});
    }
}

void plan_describe(const Plan *plan, Compiled *compiled) {
    Arena *arena = plan->program->ctx->arena;
    int *layers = list_layers(plan, compiled);
    vec_each(user, &plan->command_users) {
        vec_push(arena, &compiled->statistics.timeline, (Activity){.layer = layers[*user]});
    }
    list_buffers(plan, list_moments(plan, layers, compiled), compiled);
    compiled->statistics.cpu_operators = plan->program->partition.cpu_operators;
}

static const char *group_text(const Program *program, const Group *group) {
    Context *ctx = program->ctx;
    const Node *first = program->steps.items[group->first].node, *last = program->steps.items[group->last].node;
    if (!first) return "holding the tensors that go in or out";
    if (first != last) return format(ctx->arena, "%s to %s", node_text(ctx, first), node_text(ctx, last));
    return node_text(ctx, first);
}

static bool is_labelled(const Diagnostic *diagnostic, Span span) {
    vec_each(label, &diagnostic->labels) {
        if (label->span.start == span.start) return true;
    }
    return false;
}

void schedule_note_bottlenecks(const Schedule *schedule, Bottlenecks bottlenecks) {
    enum { MOST_NOTES = 4 };
    const Program *program = schedule->program;
    Context *ctx = program->ctx;
    const Diagnostic *diagnostic = vec_last(&ctx->diagnostics);
    const Group *group = schedule->groups.items, *noted = NULL;
    bool converts = false;
    vec_each(step, &bottlenecks) {
        while (group->last < *step) group++;
        const Node *node = program->steps.items[*step].node;
        if (group == noted || diagnostic->notes.count == MOST_NOTES || (node && is_labelled(diagnostic, node->span)))
            continue;
        noted = group;
        add_note(ctx, "%s takes about %lld bytes", group_text(program, group), (long long)group->memory);
        if (node) add_label(ctx, node->span, "this sets the size");
        converts |= node && node_is(node, "astype");
    }
    if (converts) add_note(ctx, "`--io int8` leaves out the conversions from and to float at the model's edges");
}
