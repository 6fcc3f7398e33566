# Generates the FlatBuffers reader and writer that formats/tflite/file/schema.h includes.
find_program(FLATC flatc REQUIRED)
add_custom_command(
    OUTPUT ${GENERATED}/tflite_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums --reflect-names --no-warnings -o ${GENERATED}
            ${CMAKE_SOURCE_DIR}/formats/tflite/file/tflite.fbs
    DEPENDS formats/tflite/file/tflite.fbs)
list(APPEND GENERATED_SOURCES ${GENERATED}/tflite_generated.h)
