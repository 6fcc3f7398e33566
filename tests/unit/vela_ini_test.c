// Boards described in Vela's configuration files.
#include "codegen/ethosu/vela_ini.h"

#include <stdio.h>

#include "tests/unit/unit.h"

static bool read_board(Context *ctx, const char *text, const char *name, const char *mode, EthosuSystem *system) {
    const char *path = "board.ini";
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
    EthosuBoard board = {.files = &path, .file_count = 1, .system_config = name, .memory_mode = mode};
    return ethosu_read_system(ctx, ethosu_config_named("ethos-u55-128"), &board, system);
}

static void test_the_built_in_sections_give_the_default_systems(void **state) {
    for (int i = 0; i < ETHOSU_CONFIG_COUNT; i++) {
        EthosuSystem expected = ethosu_default_system(&ethosu_configs[i]), read;
        EthosuBoard board = {&(const char *){"Arm/vela.ini"}, 1, expected.name, expected.memory_mode};
        assert_true(ethosu_read_system(*state, expected.config, &board, &read));
        assert_true(read.clock_hz == expected.clock_hz && read.sram_bytes == expected.sram_bytes);
        assert_true(read.constants_port == expected.constants_port && read.arena_port == expected.arena_port &&
                    read.fast_port == expected.fast_port);
        for (int port = 0; port < ETHOSU_PORT_COUNT; port++) {
            const EthosuPort *a = &read.ports[port], *b = &expected.ports[port];
            assert_string_equal(a->memory, b->memory);
            assert_true(a->bytes_per_cycle == b->bytes_per_cycle && a->burst_bytes == b->burst_bytes);
            // Nothing writes to flash.
            size_t directions = str_equal(a->memory, "OffChipFlash") ? 1 : ETHOSU_DIRECTION_COUNT;
            assert_memory_equal(a->latency, b->latency, directions * sizeof(int));
            assert_memory_equal(a->bursts_in_flight, b->bursts_in_flight, directions * sizeof(int));
        }
    }
}

static void test_a_section_inherits_what_it_does_not_set(void **state) {
    const char *text = "; A comment\r\n[System_Config.A_Name_That_Is_Longer_Than_The_Library_Would_Keep]\r\n"
                       "  DRAM_clock_scale = 0.5\n  inherit = System_Config.Base\n"
                       "[System_Config.Base]\ncore_clock: 4e8\naxi1_port=Dram\nDram_clock_scale=0.25\n"
                       "Dram_read_latency=99\n[Memory_Mode.Mine]\ninherit=Memory_Mode.Dedicated_Sram\n"
                       "arena_cache_size=1000";
    EthosuSystem system;
    assert_true(read_board(*state, text, "A_Name_That_Is_Longer_Than_The_Library_Would_Keep", "Mine", &system));
    assert_true(system.clock_hz == 4e8 && system.ports[ETHOSU_AXI1].bytes_per_cycle == 4);
    assert_int_equal(system.ports[ETHOSU_AXI1].latency[ETHOSU_READ], 99);
    assert_true(ethosu_has_fast_region(&system));
    assert_int_equal(system.sram_bytes, 1000);

    assert_true(read_board(*state, "[Memory_Mode.Empty]", NULL, "Empty", &system));
    assert_int_equal(system.constants_port, ETHOSU_AXI0);
}

static void test_a_files_only_section_needs_no_name(void **state) {
    const char *text = "[System_Config.Base]\ncore_clock=1e8\n[System_Config.Mine]\ninherit=System_Config.Base\n";
    EthosuSystem system;
    assert_true(read_board(*state, text, NULL, NULL, &system));
    assert_string_equal(system.name, "Mine");
    assert_string_equal(system.memory_mode, "Shared_Sram");
    assert_true(system.clock_hz == 1e8);

    assert_false(read_board(*state, "[Memory_Mode.A]\n[Memory_Mode.B]", NULL, NULL, &system));
    assert_reported(*state, "`--memory-mode` must say which");
    assert_true(read_board(*state, "[Memory_Mode.A]\n[Memory_Mode.Shared_Sram]", NULL, NULL, &system));
    assert_reported(*state, "so [Memory_Mode.Shared_Sram] is used");
}

static void test_default_comes_after_a_sections_own_keys_and_before_inherited_ones(void **state) {
    const char *text = "[DEFAULT]\rcore_clock=1e8\rSram_read_latency=5\rarena_cache_size=999\r[System_Config.Mine]\r"
                       "inherit=System_Config.Ethos_U55_Deep_Embedded\rSram_read_latency=7\rSram_max_reads=3\r";
    EthosuSystem system;
    assert_true(read_board(*state, text, NULL, NULL, &system));
    assert_true(system.clock_hz == 1e8);
    assert_int_equal(system.ports[ETHOSU_AXI0].latency[ETHOSU_READ], 7);
    assert_int_equal(system.ports[ETHOSU_AXI0].bursts_in_flight[ETHOSU_READ], 3);
    assert_int_equal(system.sram_bytes, 999);

    assert_true(read_board(*state, "[DEFAULT]\ncore_clock=1e8", NULL, NULL, &system));
    assert_true(system.clock_hz == 1e8);
    assert_int_equal(((Context *)*state)->diagnostics.count, 0);
}

static void test_settings_without_effect_get_a_warning(void **state) {
    EthosuSystem system;
    assert_true(read_board(*state, "[System_Config.A]\nDram_clock_scale=0.5", NULL, NULL, &system));
    assert_reported(*state, "the settings of Dram have no effect");
    assert_true(read_board(*state, "[System_Config.A]\nSram_ports_used=2", NULL, NULL, &system));
    assert_reported(*state, "one port for each memory");
    assert_true(read_board(*state, "[System_Config.A]", "Ethos_U55_Deep_Embedded", NULL, &system));
    assert_reported(*state, "nothing in board.ini is used");
}

static void test_a_recorded_board_reads_back_and_yields_to_names(void **state) {
    Context *ctx = *state;
    const char *text = "[System_Config.Ethos_U65_High_End]\ninherit=System_Config.Ethos_U65_High_End\n"
                       "Dram_clock_scale=0.1\nDram_max_writes=5\nSram_burst_length=16\ncore_clock=123456789\n"
                       "[Memory_Mode.Mine]\ninherit=Memory_Mode.Dedicated_Sram\narena_cache_size=1000";
    EthosuSystem written, read;
    assert_true(read_board(ctx, text, NULL, NULL, &written));
    EthosuBoard board = {.recorded = ethosu_record_system(ctx->arena, &written)};
    assert_true(ethosu_read_system(ctx, written.config, &board, &read));
    assert_string_equal(read.memory_mode, "Mine");
    assert_true(read.clock_hz == 123456789 && read.sram_bytes == 1000 && ethosu_has_fast_region(&read));
    assert_memory_equal(read.ports, written.ports, sizeof read.ports);

    board.system_config = "Ethos_U65_High_End";
    assert_true(ethosu_read_system(ctx, written.config, &board, &read));
    assert_true(read.clock_hz == 1e9 && read.sram_bytes == 1000);
}

static void test_mistakes_are_named_at_their_line(void **state) {
    static const struct {
        const char *text, *words, *place;
    } mistakes[] = {
        {"[System_Config.A]\n\nnonsense\n", "expected a `[section]`", "board.ini:3"},
        {"key=value", "expected a `[section]`", "board.ini:1"},
        {"[System_Config.A]\ncore_clock=fast", "`core_clock` must be a number", "board.ini:2"},
        {"[System_Config.A]\naxi1_port=Dram\nDram_clock_scale=0", "must be a number", "board.ini:3"},
        {"[System_Config.A]\naxi1_port=Tape", "must be Sram, Dram, OnChipFlash or OffChipFlash", "board.ini:2"},
        {"[System_Config.A]\ninherit=System_Config.A", "inherits from itself", "board.ini:2"},
        {"[System_Config.A]\ninherit=System_Config.B", "no section [System_Config.B]", "board.ini:2"},
        {"[System_Config.A]\ncore_clok=1e8", "cannot have the key `core_clok`", "board.ini:2"},
        {"[System_Config.A]\narena_cache_size=1", "cannot have the key `arena_cache_size`", "board.ini:2"},
        {"[System_Config.A]\n[DEFAULT]\nSram_latency=1", "cannot have the key `Sram_latency`", "board.ini:3"},
        {"[System_Config.A]\ncore_clock=1\nCore_Clock=2", "sets `Core_Clock` twice", "board.ini:3"},
        {"[System_Config.A]\n[Memory_mode.B]", "is no kind of section", "board.ini:2"},
        {"[System_Config.B]", "no section [System_Config.A]", ""},
        {"[System_Config.A]\naxi0_port=OffChipFlash", "puts the arena in the OffChipFlash", ""},
        {"[System_Config.A]\naxi0_port=Dram", "puts the cache in the Dram", ""},
    };
    Context *ctx = *state;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        EthosuSystem system;
        assert_false(read_board(ctx, mistakes[i].text, "A", NULL, &system));
        assert_reported(ctx, mistakes[i].words);
        assert_string_equal(span_place(ctx, vec_last(&ctx->diagnostics)->span), mistakes[i].place);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(test_the_built_in_sections_give_the_default_systems),
        UNIT_TEST(test_a_section_inherits_what_it_does_not_set),
        UNIT_TEST(test_a_files_only_section_needs_no_name),
        UNIT_TEST(test_default_comes_after_a_sections_own_keys_and_before_inherited_ones),
        UNIT_TEST(test_settings_without_effect_get_a_warning),
        UNIT_TEST(test_a_recorded_board_reads_back_and_yields_to_names),
        UNIT_TEST(test_mistakes_are_named_at_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
