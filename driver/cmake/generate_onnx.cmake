# Generates the protobuf reader that formats/onnx/file/onnx.h includes.
find_program(PROTOC_C protoc-c REQUIRED)
add_custom_command(
    OUTPUT ${GENERATED}/onnx.pb-c.c ${GENERATED}/onnx.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${GENERATED} --proto_path=${CMAKE_SOURCE_DIR}/formats/onnx/file onnx.proto
    DEPENDS formats/onnx/file/onnx.proto)
list(APPEND GENERATED_SOURCES ${GENERATED}/onnx.pb-c.c ${GENERATED}/onnx.pb-c.h)
