# What every backend shares. Each GPU module has a copy.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.cpp)
add_library(primlet_core OBJECT ${core_sources})
primlet_compile_options(primlet_core)
target_include_directories(primlet_core PUBLIC . ../include)

# A module shares these headers' classes with the library, so the loader refuses one that was built from others.
file(GLOB_RECURSE shared_headers core/*.hpp)
set(hashes "")
foreach(header IN LISTS shared_headers ITEMS ${PROJECT_SOURCE_DIR}/include/primlet/primlet.h)
    file(SHA1 ${header} hash)
    string(APPEND hashes ${hash})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
string(SHA1 hash ${hashes})
string(SUBSTRING ${hash} 0 12 hash)
set(build_id_definition "PRIMLET_BUILD_ID=\"build ${PROJECT_VERSION}+${hash}\"")
set_source_files_properties(api/loader.cpp PROPERTIES COMPILE_DEFINITIONS "${build_id_definition}")

# The API and the CPU backend but for its kernels, compiled for the oldest supported processor.
file(GLOB_RECURSE common_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS api/*.cpp cpu/*.cpp)
set(other_architectures x86 arm)
list(REMOVE_ITEM other_architectures ${PRIMLET_ARCHITECTURE})
list(JOIN other_architectures | other_architectures)
list(FILTER common_sources EXCLUDE REGEX "/(tier|${other_architectures})/")
add_library(primlet_common OBJECT ${common_sources})
primlet_compile_options(primlet_common)
# It copies structs with wide loads just after narrow stores have filled them, which stalls each tile of a product.
target_compile_options(primlet_common PRIVATE -fno-tree-slp-vectorize)
set(dependencies TBB::tbb primlet::hwloc Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(primlet_common PUBLIC . ../include)
target_link_libraries(primlet_common PUBLIC ${dependencies})
set_source_files_properties(api/tensor.cpp PROPERTIES COMPILE_DEFINITIONS PRIMLET_VERSION_TEXT="${PROJECT_VERSION}")

include(cpu/tiers.cmake)
set(PRIMLET_TIER_OBJECTS ${tier_objects} PARENT_SCOPE)

if(PRIMLET_SHARED)
    add_library(primlet SHARED)
    # Never unloaded, since oneTBB's workers and the fork handler outlive any handle.
    target_link_options(primlet PRIVATE
        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
else()
    add_library(primlet STATIC)
    target_link_libraries(primlet INTERFACE "$<$<LINK_LANGUAGE:C>:stdc++;m>")
endif()
add_library(primlet::primlet ALIAS primlet)
target_sources(primlet PRIVATE $<TARGET_OBJECTS:primlet_core> $<TARGET_OBJECTS:primlet_common> ${tier_objects})
primlet_compile_options(primlet)
set_target_properties(primlet PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE CXX)
target_compile_features(primlet INTERFACE cxx_std_20)
target_link_libraries(primlet PRIVATE ${dependencies})
target_include_directories(primlet PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

add_subdirectory(gpu)
