// The graph: its lists of uses, the passes that tidy it, its verifier and the provenance of its nodes.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "sema/ir/verifier.h"
#include "tests/unit/unit.h"

// sum = exp(x) + relu(exp(x))
typedef struct SmallGraph {
    Function *function;
    Node *x, *exp, *relu, *sum;
} SmallGraph;

static const Type *vector_type(Context *ctx, int64_t length) {
    return type_static(ctx, PLAIN(SCALAR_FLOAT32), &(Shape){.rank = 1, .dims = {length}});
}

static Node *named(Context *ctx, Node *node, const char *name, uint32_t position) {
    node->name = intern(ctx, name);
    node->span = (Span){.start = position, .end = position + 1};
    return node;
}

static SmallGraph small_graph(Context *ctx) {
    Source *source = source_add(ctx, "graph.npus", (Bytes){(const uint8_t *)"a b c d e f", 11});
    SmallGraph graph = {.function = function_new(ctx, intern(ctx, "main"), NO_SPAN)};
    graph.x = function_add_param(ctx, graph.function, intern(ctx, "x"), vector_type(ctx, 4), NO_SPAN);
    Builder builder = builder_at_end(ctx, graph.function->body);
    graph.exp = named(ctx, BUILD(&builder, "exp", OPERAND(graph.x)), "exp", source->base);
    graph.relu = named(ctx, BUILD(&builder, "nn.relu", OPERAND(graph.exp)), "relu", source->base + 2);
    graph.sum = named(ctx, BUILD(&builder, "add", OPERAND(graph.exp), OPERAND(graph.relu)), "sum", source->base + 4);
    function_finish(ctx, graph.function, graph.sum);
    assert_true(function_verify(ctx, graph.function));
    return graph;
}

static void assert_broken(Context *ctx, const SmallGraph *graph, const char *words) {
    assert_false(function_verify(ctx, graph->function));
    assert_reported(ctx, words);
}

static void uses_follow_each_change(void **state) {
    SmallGraph graph = small_graph(*state);
    assert_int_equal(node_use_count(graph.exp), 2);
    node_replace_uses(graph.relu, graph.x);
    assert_ptr_equal(node_operand(graph.sum, 1), graph.x);
    assert_ptr_equal(arg_node(&graph.sum->call, "x2"), graph.x);
    assert_true(node_is_dead(graph.relu));
    function_remove_dead_nodes(*state, graph.function);
    assert_ptr_equal(graph.exp->next, graph.sum);
    assert_int_equal(node_use_count(graph.exp), 1);
    assert_int_equal(node_use_count(graph.x), 2);
    assert_true(function_verify(*state, graph.function));
}

static void readers_are_counted_through_aliases(void **state) {
    SmallGraph graph = small_graph(*state);
    Builder builder = builder_before(*state, graph.sum);
    Node *alias = BUILD(&builder, "alias", OPERAND(graph.relu));
    node_set_operand(graph.sum, 0, alias);
    node_set_operand(graph.sum, 1, alias);
    assert_int_equal(node_use_count(graph.relu), 1);
    assert_int_equal(node_reader_count(graph.relu), 2);
    assert_ptr_equal(node_resolve(alias), graph.relu);
    assert_true(function_verify(*state, graph.function));
    function_remove_aliases(graph.function);
    assert_int_equal(node_use_count(graph.relu), 2);
    assert_true(function_verify(*state, graph.function));
}

static void a_flat_copy_shares_no_node(void **state) {
    SmallGraph graph = small_graph(*state);
    Function *copy = function_flatten(*state, graph.function, NULL);
    Node *sum = block_result(copy->body);
    assert_ptr_not_equal(sum, graph.sum);
    assert_string_equal(sum->name, "sum");
    assert_ptr_equal(node_operand(sum, 0), node_operand(node_operand(sum, 1), 0));
    assert_int_equal(node_use_count(graph.x), 1);
}

static void a_use_before_its_definition_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    node_set_operand(graph.relu, 0, graph.sum);
    assert_broken(*state, &graph, "`relu` (R.nn.relu) uses `sum` (R.add), which is not defined before it");
}

static void a_use_of_a_removed_node_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    node_remove(graph.relu);
    assert_broken(*state, &graph, "uses `relu` (R.nn.relu), which is not defined");
}

static void a_parameter_of_another_function_is_caught(void **state) {
    SmallGraph graph = small_graph(*state), other = small_graph(*state);
    node_set_operand(graph.exp, 0, other.x);
    assert_broken(*state, &graph, "uses `x` (a parameter)");
}

static void a_value_that_escapes_its_branch_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    Builder builder = builder_before(*state, graph.sum);
    Node *branch = build_if(&builder, build_scalar(&builder, SCALAR_BOOL, 1));
    builder = builder_at_end(*state, branch->then_block);
    Node *inner = BUILD(&builder, "abs", OPERAND(graph.x));
    block_set_result(branch->then_block, inner);
    block_set_result(branch->else_block, graph.x);
    finish_if(*state, branch);
    assert_true(function_verify(*state, graph.function));
    node_set_operand(graph.sum, 0, inner);
    assert_broken(*state, &graph, "uses R.abs, which is not defined");
}

static void an_operand_that_is_set_by_hand_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    graph.sum->call.args[1] = value_node(graph.x);
    assert_broken(*state, &graph, "`relu` (R.nn.relu) lists a use that is not its own");
}

static void a_wrong_count_of_uses_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    graph.exp->use_count = 1;
    assert_broken(*state, &graph, "has a wrong count of uses");
}

static void a_broken_link_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    graph.sum->previous = graph.exp;
    assert_broken(*state, &graph, "is not linked into its block");
}

static void a_stale_type_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    graph.x->type = vector_type(*state, 5);
    assert_broken(*state, &graph, "but its operands give R.Tensor((5,)");
}

static void an_ill_typed_call_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    Builder builder = builder_before(*state, graph.sum);
    node_set_operand(graph.sum, 1, build_scalar(&builder, SCALAR_INT8, 1));
    assert_broken(*state, &graph, "is ill-typed: `R.add` needs equal element types");
}

static void a_result_of_another_type_is_caught(void **state) {
    SmallGraph graph = small_graph(*state);
    function_set_type(*state, graph.function, vector_type(*state, 3));
    assert_broken(*state, &graph, "does not have the type that its function states");
}

#ifdef NPUS_CHECKED
static void assert_aborts(void (*work)(Context *ctx, const SmallGraph *graph), Context *ctx) {
    SmallGraph graph = small_graph(ctx);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGABRT, SIG_DFL);
        close(STDERR_FILENO);
        work(ctx, &graph);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void read_a_misspelt_argument(Context *ctx, const SmallGraph *graph) {
    (void)ctx;
    arg_int(&graph->sum->call, "x3");
}

static void hand_on_a_broken_graph(Context *ctx, const SmallGraph *graph) {
    node_remove(graph->relu);
    function_assert_valid(ctx, graph->function, "a test");
}

static void a_checked_build_stops_at_a_fault(void **state) {
    assert_aborts(read_a_misspelt_argument, *state);
    assert_aborts(hand_on_a_broken_graph, *state);
}
#endif

static const char *name_of(Context *ctx, const Node *node) {
    SourceOperators sources = node_sources(ctx, node);
    return sources_name(ctx, &sources);
}

static Nodes nodes_of(Node **items, int count) {
    return (Nodes){.items = items, .count = count};
}

static void a_new_call_takes_the_work_of_its_own_operator_and_of_what_is_gone(void **state) {
    Context *ctx = *state;
    SmallGraph graph = small_graph(ctx);
    Origin firing = {.rule = "Rule"};
    Builder builder = builder_before(ctx, graph.sum);
    builder.origin = &firing;
    Node *exp = BUILD(&builder, "exp", OPERAND(graph.x));
    Node *view = BUILD(&builder, "flatten", OPERAND(exp));
    Node *doubled = BUILD(&builder, "multiply", OPERAND(view), OPERAND(build_scalar(&builder, SCALAR_FLOAT32, 2)));
    Node *matched_items[] = {graph.sum, graph.relu, graph.exp}, *made_items[] = {exp, view, doubled};
    Nodes matched = nodes_of(matched_items, 3), made = nodes_of(made_items, 3);
    assert_null(provenance_hand_over(ctx, ctx->arena, &matched, &made, &firing));

    assert_string_equal(name_of(ctx, exp), "exp");
    assert_string_equal(name_of(ctx, doubled), "relu + sum");
    SourceOperators sources = node_sources(ctx, doubled);
    assert_ptr_equal(principal_source(&sources)->node, graph.sum);
    assert_int_equal(node_rules(ctx, doubled).count, 1);

    // The view is only there for the sake of the sum, so removing it hands nothing on.
    assert_string_equal(name_of(ctx, view), "sum");
    matched = nodes_of(&view, 1);
    assert_null(provenance_hand_over(ctx, ctx->arena, &matched, &(Nodes){0}, &firing));
}

static void work_that_is_eliminated_goes_to_the_value_in_its_place(void **state) {
    Context *ctx = *state;
    SmallGraph graph = small_graph(ctx);
    Nodes matched = nodes_of(&graph.relu, 1);
    node_take_on(ctx, graph.exp, provenance_hand_over(ctx, ctx->arena, &matched, &(Nodes){0}, &(Origin){0}));
    assert_string_equal(name_of(ctx, graph.exp), "exp + relu");
    assert_string_equal(name_of(ctx, function_flatten(ctx, graph.function, NULL)->body->first), "exp + relu");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(uses_follow_each_change),
        UNIT_TEST(readers_are_counted_through_aliases),
        UNIT_TEST(a_flat_copy_shares_no_node),
        UNIT_TEST(a_use_before_its_definition_is_caught),
        UNIT_TEST(a_use_of_a_removed_node_is_caught),
        UNIT_TEST(a_parameter_of_another_function_is_caught),
        UNIT_TEST(a_value_that_escapes_its_branch_is_caught),
        UNIT_TEST(an_operand_that_is_set_by_hand_is_caught),
        UNIT_TEST(a_wrong_count_of_uses_is_caught),
        UNIT_TEST(a_broken_link_is_caught),
        UNIT_TEST(a_stale_type_is_caught),
        UNIT_TEST(an_ill_typed_call_is_caught),
        UNIT_TEST(a_result_of_another_type_is_caught),
#ifdef NPUS_CHECKED
        UNIT_TEST(a_checked_build_stops_at_a_fault),
#endif
        UNIT_TEST(a_new_call_takes_the_work_of_its_own_operator_and_of_what_is_gone),
        UNIT_TEST(work_that_is_eliminated_goes_to_the_value_in_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
