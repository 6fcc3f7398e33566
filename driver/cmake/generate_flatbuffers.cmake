# Generates the FlatBuffers readers and writers of .tflite and .tosa files.

# Finds the flatc whose output suits the FlatBuffers headers. Python packages such as ExecuTorch put a newer one on the
# PATH, and its code fails a static assertion against older headers. So the one beside the headers is tried first.
find_path(FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h NO_SYSTEM_ENVIRONMENT_PATH REQUIRED)
get_filename_component(flatbuffers_prefix ${FLATBUFFERS_INCLUDE} DIRECTORY)
find_program(FLATC flatc PATHS ${flatbuffers_prefix}/bin NO_DEFAULT_PATH)
find_program(FLATC flatc REQUIRED)

# Generates NAME_generated.h from the schema FOLDER/NAME.fbs.
macro(generate_flatbuffers folder name)
    add_custom_command(
        OUTPUT ${GENERATED}/${name}_generated.h
        COMMAND ${FLATC} --cpp --scoped-enums --reflect-names --no-warnings -o ${GENERATED}
                ${CMAKE_SOURCE_DIR}/${folder}/${name}.fbs
        DEPENDS ${folder}/${name}.fbs)
    list(APPEND GENERATED_SOURCES ${GENERATED}/${name}_generated.h)
endmacro()

generate_flatbuffers(formats/tflite/file tflite)
generate_flatbuffers(formats/tosa tosa)
