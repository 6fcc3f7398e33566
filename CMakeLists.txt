cmake_minimum_required(VERSION 3.20)
project(npus VERSION 0.2.0 LANGUAGES C CXX)

option(NPUS_CHECKED "Check assertions, and verify the graph between phases" OFF)
option(NPUS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(NPUS_FUZZ "Instrument for libFuzzer; needs clang and NPUS_SANITIZE" OFF)
option(NPUS_COVERAGE "Count the lines that run" OFF)
option(NPUS_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(GENERATED ${CMAKE_BINARY_DIR}/generated)

# Contracted multiply-adds would make float results depend on the processor.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers -ffp-contract=off
                    $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>)
add_compile_definitions(_GNU_SOURCE NPUS_VERSION="${PROJECT_VERSION}")
include_directories(${CMAKE_SOURCE_DIR})
include_directories(SYSTEM ${GENERATED})
if(NPUS_WERROR)
    add_compile_options(-Werror)
endif()
if(NPUS_CHECKED OR NPUS_SANITIZE OR NPUS_COVERAGE)
    add_compile_definitions(NPUS_CHECKED)
endif()
if(NPUS_SANITIZE)
    # This build also leaves out the AVX2 paths, so that the tests cover the portable ones.
    add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -DNPUS_PORTABLE)
    add_link_options(-fsanitize=address,undefined)
elseif(NPUS_COVERAGE)
    add_compile_options(-O1 --coverage -DNPUS_PORTABLE)
    add_link_options(--coverage)
else()
    add_compile_options(-O2 -g1 -ftree-vectorize $<$<C_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
endif()
if(NPUS_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth -DNPUS_FUZZ)
    # Tracing comparisons finds the magic numbers of a binary format. In other code it only takes most of the time.
    file(GLOB_RECURSE untraced_sources support/*.c parser/*.c sema/*.c driver/*.c)
    list(FILTER untraced_sources EXCLUDE REGEX "/support/tensor/(npy|npz|safetensors)")
    set_source_files_properties(${untraced_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
    set_source_files_properties(${GENERATED}/lexer.c ${GENERATED}/grammar.c
                                PROPERTIES COMPILE_FLAGS -fno-sanitize-coverage=trace-cmp)
endif()

if(SKBUILD)
    message(STATUS "pip installs no C libraries or tools. If one is missing below, packages.txt lists it under `build`.")
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET jansson inih zlib libzip libprotobuf-c)

# Each file here adds its generated code to GENERATED_SOURCES.
file(GLOB generators CONFIGURE_DEPENDS driver/cmake/generate_*.cmake)
foreach(generator ${generators})
    include(${generator})
endforeach()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS
     support/*.c formats/*.c formats/*.cpp parser/*.c sema/*.c codegen/*.c driver/*.c)
list(FILTER library_sources EXCLUDE REGEX "/driver/cli/[^/]*$")
add_library(npus_core STATIC ${library_sources} ${GENERATED_SOURCES})
target_link_libraries(npus_core PUBLIC PkgConfig::LIBRARIES m)

file(GLOB cli_sources CONFIGURE_DEPENDS driver/cli/*.c)
add_executable(npus ${cli_sources})
target_link_libraries(npus npus_core)

# libnpus exports only what npus.h declares.
file(GLOB api_sources CONFIGURE_DEPENDS driver/api/*.c)
add_library(libnpus SHARED ${api_sources})
target_link_libraries(libnpus PRIVATE npus_core)
target_link_options(libnpus PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/driver/cmake/exports.map)
set_target_properties(libnpus PROPERTIES OUTPUT_NAME npus VERSION ${PROJECT_VERSION} SOVERSION 0)

if(SKBUILD)
    include(driver/cmake/install_python.cmake)
else()
    include(driver/cmake/install.cmake)
    add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
