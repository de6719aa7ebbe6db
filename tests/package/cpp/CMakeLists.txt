# A C++ project that uses the installed package or, if PRIMLET_SOURCE is set, the source tree.
cmake_minimum_required(VERSION 3.22)
project(cpp_consumer LANGUAGES CXX)

if(PRIMLET_SOURCE)
    add_subdirectory(${PRIMLET_SOURCE} primlet)
else()
    find_package(primlet 0.1 REQUIRED)
endif()
add_executable(consumer ../../../examples/linear_layer.cpp)
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(consumer PRIVATE primlet::primlet)
