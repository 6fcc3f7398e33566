// Pairs the arguments of a call in a pattern with an operator's parameters.
#include "sema/ops/signature.h"
#include "sema/rewrite/match/pattern.h"

static int find_kind(const Signature *signature, ParamKind kind) {
    for (int i = 0; i < signature->count; i++)
        if (signature->params[i].kind == kind) return i;
    return -1;
}

void place_arguments(const Signature *signature, const Argument *arguments, int count, int *places) {
    int next = 0;
    for (int i = 0; i < count; i++) {
        if (arguments[i].keyword) {
            places[i] = keyword_index(signature, arguments[i].keyword);
        } else {
            places[i] = next < signature->count ? next : -1;
            if (next < signature->count && !signature->params[next].is_rest) next++;
        }
    }
}

static const char *add_positional(Context *ctx, Form *form, TermArgument argument, int *next) {
    const Signature *signature = form->signature;
    if (form->spread) return "takes no positional argument after a starred one";
    const OpParam *param = *next < signature->count ? &signature->params[*next] : NULL;
    if (param && param->is_rest) {
        vec_push(ctx->arena, &form->args[*next]->items, argument.term);
    } else if (argument.is_spread) {
        if (argument.term->kind != TERM_VALUE) return "takes a starred parameter, but not a starred comprehension";
        form->spread = argument.term;
        form->spread_start = *next;
    } else if (!param || param->is_extension || param->kind == PARAM_KEYWORDS) {
        return format(ctx->arena, "takes at most %d positional argument%s", *next, plural(*next));
    } else {
        form->args[(*next)++] = argument.term;
    }
    return NULL;
}

static const char *add_keyword(Context *ctx, Form *form, TermArgument argument) {
    if (argument.term->kind == TERM_ATTRS) {
        if (form->rest) return "takes one set of remaining attributes, not two";
        form->rest = argument.term;
        return NULL;
    }
    int index = keyword_index(form->signature, argument.keyword);
    if (index >= 0 && form->args[index]) return format(ctx->arena, "is given `%s` twice", argument.keyword);
    if (index >= 0) {
        form->args[index] = argument.term;
    } else if (find_kind(form->signature, PARAM_KEYWORDS) >= 0) {
        vec_push(ctx->arena, &form->extras, argument);
    } else {
        NearName near = {.word = argument.keyword};
        for (int i = 0; i < form->signature->count; i++) near_name_consider(&near, form->signature->params[i].name);
        return near.best ? format(ctx->arena, "has no parameter `%s`; did you mean `%s`?", near.word, near.best)
                         : format(ctx->arena, "has no parameter `%s`", near.word);
    }
    return NULL;
}

static const char *fill_form(Context *ctx, const Term *call, Form *form) {
    const Signature *signature = form->signature;
    for (int i = 0; i < signature->count; i++) {
        if (!signature->params[i].is_rest) continue;
        form->args[i] = NEW(ctx->arena, Term);
        *form->args[i] = (Term){.kind = TERM_LIST, .span = call->span};
    }
    int next = 0;
    vec_each(argument, &call->arguments) {
        const char *misfit =
            argument->keyword ? add_keyword(ctx, form, *argument) : add_positional(ctx, form, *argument, &next);
        if (misfit) return misfit;
    }
    for (int i = 0; i < signature->count; i++) {
        const OpParam *param = &signature->params[i];
        bool is_taken = form->args[i] || (param_is_operand(param) ? form->spread : form->rest);
        if (param->is_required && !is_taken) return format(ctx->arena, "needs an argument for `%s`", param->name);
    }
    return NULL;
}

const Form *term_form(Context *ctx, Term *call, const Op *op) {
    if (call->first_form && call->first_form->op == op) return call->first_form;
    Form *form = map_get(&call->other_forms, op);
    if (form) return form;
    form = NEW(ctx->arena, Form);
    form->op = op;
    form->signature = op_signature(ctx, op);
    form->args = NEW_ARRAY(ctx->arena, Term *, form->signature->count);
    form->misfit = fill_form(ctx, call, form);
    if (call->first_form) map_put(ctx->arena, &call->other_forms, op, form);
    else call->first_form = form;
    return form;
}

bool term_accepts_op(const Term *call, const Op *op) {
    vec_each(each, &call->ops)
        if (*each == op) return true;
    return !call->ops.count && !(op->traits & OP_STRUCTURAL);
}

int count_alike_operands(const Term *call, const Node *node) {
    int alike = 0;
    vec_each(argument, &call->arguments) {
        const Term *term = term_call(argument->term);
        bool is_alike = false;
        for (int i = 0; term->kind == TERM_CALL && i < node->operand_count; i++) {
            const Node *operand = node_resolve(node_operand(node, i));
            is_alike |= operand->kind == NODE_CALL && term_accepts_op(term, operand->call.op);
        }
        alike += is_alike;
    }
    return alike;
}

Term *term_uncast(Term *term) {
    while (term->kind == TERM_CAST) term = term->items.items[0];
    return term;
}

Term *term_call(Term *term) {
    while (term->kind == TERM_CAST || term->kind == TERM_EITHER || term->kind == TERM_CHOICE)
        term = term->items.items[0];
    return term;
}

const char *term_ops_text(Context *ctx, const Term *call) {
    enum { MOST_SHOWN = 4 };
    if (!call->ops.count) return "an operator";
    if (str_equal(call->ops.items[0]->name, "tuple_get")) return "a field of a tuple";
    Text text = {.arena = ctx->arena};
    int shown = MIN(call->ops.count, MOST_SHOWN);
    for (int i = 0; i < shown; i++) {
        const char *separator = i == 0 ? "" : i == call->ops.count - 1 ? " or " : ", ";
        text_printf(&text, "%sR.%s", separator, call->ops.items[i]->name);
    }
    if (shown < call->ops.count) text_printf(&text, " or one of %d more", call->ops.count - shown);
    return text_string(&text);
}

bool term_has_root(Term *term, const Op *op) {
    term = term_uncast(term);
    if (term->kind == TERM_EITHER || term->kind == TERM_CHOICE)
        return term_has_root(term->items.items[0], op) || term_has_root(term->items.items[1], op);
    return term->kind == TERM_LIST ? str_equal(op->name, "tuple") : term_accepts_op(term, op);
}

bool pattern_has_root(const Pattern *pattern, const Op *op) {
    if (!pattern->is_separate) return term_has_root(pattern->result, op);
    vec_each(output, &pattern->result->items)
        if (term_has_root(*output, op)) return true;
    return false;
}
