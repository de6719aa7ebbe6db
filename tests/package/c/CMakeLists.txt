# A C-only project that uses the installed package.
cmake_minimum_required(VERSION 3.22)
project(c_consumer LANGUAGES C)

find_package(primlet 0.1 REQUIRED)
add_executable(consumer ../../../examples/matmul.c)
target_compile_options(consumer PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(consumer PRIVATE primlet::primlet)
