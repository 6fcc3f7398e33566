# Builds the files that the program needs at run time into it: see support/embedded.h.
file(GLOB_RECURSE embedded_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR}
     stdlib/*.npus codegen/*.template driver/*.template driver/*.css driver/*.js)

set(symbols "")
set(rows "")
set(paths "")
foreach(file ${embedded_files})
    string(MAKE_C_IDENTIFIER "embedded_${file}" symbol)
    string(APPEND symbols "EMBED(${symbol}, \"${CMAKE_SOURCE_DIR}/${file}\");\n")
    string(APPEND rows "    {\"${file}\", ${symbol}},\n")
    list(APPEND paths ${CMAKE_SOURCE_DIR}/${file})
endforeach()

file(CONFIGURE OUTPUT ${GENERATED}/embedded_files.c @ONLY CONTENT [[
#include "support/embedded.h"

#define EMBED(symbol, path) \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char symbol[] __attribute__((visibility("hidden")))

@symbols@
const EmbeddedFile embedded_files[] = {
@rows@    {0},
};
]])
set_source_files_properties(${GENERATED}/embedded_files.c PROPERTIES OBJECT_DEPENDS "${paths}")
list(APPEND GENERATED_SOURCES ${GENERATED}/embedded_files.c)
