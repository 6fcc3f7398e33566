# Generates the scanner and the LALR(1) parser. Lemon fails if the grammar has a conflict.
find_program(RE2C re2c REQUIRED)
find_program(LEMON lemon REQUIRED)
file(MAKE_DIRECTORY ${GENERATED})
add_custom_command(
    OUTPUT ${GENERATED}/lexer.c
    COMMAND ${RE2C} -W -Werror --no-generation-date -o ${GENERATED}/lexer.c ${CMAKE_SOURCE_DIR}/grammar/lexer.re
    DEPENDS grammar/lexer.re)
add_custom_command(
    OUTPUT ${GENERATED}/grammar.c ${GENERATED}/grammar.h
    COMMAND ${LEMON} -q -d${GENERATED} ${CMAKE_SOURCE_DIR}/grammar/grammar.y
    DEPENDS grammar/grammar.y)
set_source_files_properties(${GENERATED}/grammar.c PROPERTIES
    COMPILE_DEFINITIONS "NDEBUG;grammar_ENGINEALWAYSONSTACK"
    COMPILE_OPTIONS "-Wno-unused-parameter;-Wno-unused-variable;-Wno-missing-prototypes")
list(APPEND GENERATED_SOURCES ${GENERATED}/lexer.c ${GENERATED}/grammar.c ${GENERATED}/grammar.h)
