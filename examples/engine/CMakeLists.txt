# A project of its own: configure it with -DCMAKE_PREFIX_PATH=<where primlet is installed>.
cmake_minimum_required(VERSION 3.22)
project(primlet-engine LANGUAGES CXX)

if(NOT TARGET primlet::primlet)
    find_package(primlet REQUIRED)
endif()
find_package(nlohmann_json 3.9 REQUIRED)

add_executable(primlet-engine bert.cpp checkpoint.cpp decoding.cpp layers.cpp llama.cpp main.cpp)
target_link_libraries(primlet-engine PRIVATE primlet::primlet nlohmann_json::nlohmann_json)
