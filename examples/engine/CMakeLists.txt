# A project of its own: configure it with -DCMAKE_PREFIX_PATH=<where primlet is installed>.
cmake_minimum_required(VERSION 3.22)
project(primlet-engine LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE) # Unoptimised, it parses JSON many times as slowly.
    set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT TARGET primlet::primlet)
    find_package(primlet REQUIRED)
endif()
find_package(nlohmann_json 3.9 REQUIRED)

add_executable(primlet-engine batch.cpp bert.cpp checkpoint.cpp decoding.cpp device.cpp embedding.cpp feed_forward.cpp
    fields.cpp graphs.cpp layers.cpp llama.cpp main.cpp modules.cpp pages.cpp parsing.cpp readout.cpp requests.cpp
    rotary.cpp rules.cpp sampling.cpp scheduler.cpp support.cpp)
target_link_libraries(primlet-engine PRIVATE primlet::primlet nlohmann_json::nlohmann_json)
