# A model compiled inside a firmware build. This makes a library for your board's own project to link:
#
#   cmake -B build --toolchain cortex-m55.cmake -DETHOSU_DRIVER=path/to/core-driver/include
cmake_minimum_required(VERSION 3.20)
project(edges LANGUAGES C)

set(NPU ethos-u55-128 CACHE STRING "The NPU on the board")
set(ETHOSU_DRIVER "" CACHE PATH "The folder that holds ethosu_driver.h")

find_package(npus REQUIRED)

add_library(edges STATIC edges.c)
target_include_directories(edges PRIVATE ${ETHOSU_DRIVER})
npus_add_model(edges sobel MODEL sobel.npus NPU ${NPU} OPTIONS --verify --self-test)
