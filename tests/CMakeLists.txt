# Each unit/NAME_test.c is a cmocka program, and each tools/NAME.c a program that Python tests drive.
add_custom_target(test_programs)
file(GLOB programs CONFIGURE_DEPENDS unit/*_test.c tools/*.c)
foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} npus_core cmocka)
    add_dependencies(test_programs ${name})
endforeach()
