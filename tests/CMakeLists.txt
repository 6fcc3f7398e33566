# Each unit/NAME_test.c is a cmocka program, and each tools/NAME.c a program that Python tests drive.
add_custom_target(test_programs)
file(GLOB programs CONFIGURE_DEPENDS unit/*_test.c tools/*.c)
foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} npus_core cmocka)
    add_dependencies(test_programs ${name})
endforeach()

# The simulator behind the interface of Arm's driver, for the tests of firmware.
add_library(simulated_driver SHARED ethosu/firmware/simulated_driver.c)
target_link_libraries(simulated_driver PRIVATE npus_core)
set_target_properties(simulated_driver PROPERTIES C_VISIBILITY_PRESET default)
add_dependencies(test_programs simulated_driver)

# It makes allocations fail, one by one.
target_link_options(api_test PRIVATE -pthread -Wl,--wrap=malloc,--wrap=calloc)

if(NPUS_FUZZ)
    add_executable(fuzz_readers fuzz/readers.c fuzz/mutate.c)
    target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
else()
    add_executable(fuzz_readers fuzz/readers.c fuzz/replay.c)
endif()
target_link_libraries(fuzz_readers npus_core)
add_dependencies(test_programs fuzz_readers)
