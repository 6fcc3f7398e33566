# find_package(npus) gives the program `npus::npus`, the library `npus::libnpus`, and this function:
#
#   npus_add_model(<target> <name> MODEL <file> NPU <npu> [RULES <file>...] [OPTIONS <flag>...])
#
# It compiles the model to <name>.c and <name>.h, adds those to <target>, and does so again whenever the model or any
# file that it reads has changed.
cmake_policy(VERSION 3.20...3.25)
get_filename_component(npus_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET npus::npus)
    add_executable(npus::npus IMPORTED)
    set_target_properties(npus::npus PROPERTIES IMPORTED_LOCATION "${npus_prefix}/bin/npus")
    # Of unknown kind, since a firmware's toolchain may not know shared libraries.
    add_library(npus::libnpus UNKNOWN IMPORTED)
    set_target_properties(npus::libnpus PROPERTIES IMPORTED_LOCATION "${npus_prefix}/lib/libnpus.so"
                                                   INTERFACE_INCLUDE_DIRECTORIES "${npus_prefix}/include")
endif()

function(npus_add_model target name)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "MODEL;NPU" "RULES;OPTIONS")
    if(NOT arg_MODEL OR NOT arg_NPU OR arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "usage: npus_add_model(<target> <name> MODEL <file> NPU <npu> [RULES ...] [OPTIONS ...])")
    endif()
    get_filename_component(model "${arg_MODEL}" ABSOLUTE)
    list(TRANSFORM arg_RULES PREPEND "--rules=")
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/npus_models")
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(
        OUTPUT "${folder}/${name}.c" "${folder}/${name}.h"
        COMMAND npus::npus compile "${model}" --target "${arg_NPU}" ${arg_RULES} ${arg_OPTIONS}
                -o "${folder}/${name}.c" --depfile "${folder}/${name}.d"
        DEPENDS "${model}" npus::npus
        DEPFILE "${folder}/${name}.d"
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        VERBATIM)
    target_sources(${target} PRIVATE "${folder}/${name}.c" "${folder}/${name}.h")
    target_include_directories(${target} PRIVATE "${folder}")
endfunction()
