// Words the figures of rule_effects.c and advice.c.
#include "driver/effect_text.h"

#include <inttypes.h>
#include <stdlib.h>

const char *grouped(Arena *arena, int64_t number) {
    if (number < 0) return format(arena, "-%s", grouped(arena, -number));
    if (number < 1000) return format(arena, "%" PRId64, number);
    return format(arena, "%s,%03" PRId64, grouped(arena, number / 1000), number % 1000);
}

static const char *signed_change(Arena *arena, int64_t change) {
    return format(arena, "%s%s", change >= 0 ? "+" : "", grouped(arena, change));
}

static void append_measured(Text *out, const Statistics *statistics, const RuleEffect *effect) {
    Arena *arena = out->arena;
    if (!effect->cycles && !effect->sram_bytes && !effect->flash_bytes && !effect->cpu_operators) {
        text_append(out, ", and changed nothing in cycles, SRAM or flash");
        return;
    }
    if (effect->is_worse) text_append(out, " and made the model worse");
    if (effect->cycles == 0) text_append(out, ": the same cycles");
    else
        text_printf(out, ": %s cycles in place of %s", grouped(arena, statistics->cycles),
                    grouped(arena, statistics->cycles - effect->cycles));
    text_printf(out, ", SRAM %s bytes, flash %s bytes", signed_change(arena, effect->sram_bytes),
                signed_change(arena, effect->flash_bytes));
    int moved = abs(effect->cpu_operators);
    if (moved)
        text_printf(out, ", %d %s operator%s on the CPU", moved, effect->cpu_operators > 0 ? "more" : "fewer",
                    plural(moved));
    if (effect->is_worse && !effect->is_optional)
        text_append(out, "; with `optional=True` it would fire only where it pays");
}

const char *effect_text(Arena *arena, const Statistics *statistics, const RuleEffect *effect) {
    if (effect->kind == EFFECT_NONE) return format(arena, "never fired: %s", effect->reason);
    Text out = {.arena = arena};
    if (effect->firings == 1) text_append(&out, "fired once");
    else text_printf(&out, "fired %d times", effect->firings);
    switch (effect->kind) {
    case EFFECT_MEASURED: append_measured(&out, statistics, effect); break;
    case EFFECT_ESTIMATED:
        text_printf(&out, ": about %s cycles, SRAM %s bytes and flash %s bytes where it fired",
                    signed_change(arena, effect->cycles), signed_change(arena, effect->sram_bytes),
                    signed_change(arena, effect->flash_bytes));
        break;
    case EFFECT_NEEDED: text_append(&out, ", and the model does not compile otherwise"); break;
    default: text_append(&out, "; compile with `--disable-rule` to see its effect"); break;
    }
    return text_string(&out);
}

static const char *share_changed(Arena *arena, int64_t after, int64_t before) {
    return format(arena, "%+.0f%%", before ? 100 * (double)(after - before) / (double)before : 0);
}

const char *advice_text(Arena *arena, const Statistics *statistics, const Advice *advice) {
    return format(arena, "%s cycles (%s) in %s bytes of SRAM (%s); %s", grouped(arena, advice->cycles),
                  share_changed(arena, advice->cycles, statistics->cycles), grouped(arena, advice->sram_bytes),
                  share_changed(arena, advice->sram_bytes, statistics->sram_bytes), advice->meaning);
}

json_t *effects_json(const Statistics *statistics) {
    json_t *all = json_array();
    vec_each(effect, &statistics->rule_effects) {
        if (!effect->name) continue;
        json_t *rule = json_pack("{so si}", "name", json_text(effect->name), "firings", effect->firings);
        if (effect->kind == EFFECT_MEASURED || effect->kind == EFFECT_ESTIMATED)
            json_object_update_new(rule, json_pack("{sI sI sI sb}", "cycles", (json_int_t)effect->cycles, "sram_bytes",
                                                   (json_int_t)effect->sram_bytes, "flash_bytes",
                                                   (json_int_t)effect->flash_bytes, "estimated",
                                                   effect->kind == EFFECT_ESTIMATED));
        json_array_append_new(all, rule);
    }
    return all;
}
