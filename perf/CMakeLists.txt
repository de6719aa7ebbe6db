file(GLOB oracle_sources CONFIGURE_DEPENDS oracle/*.cpp)
add_library(primlet_oracle STATIC ${oracle_sources})
primlet_compile_options(primlet_oracle)
target_include_directories(primlet_oracle PUBLIC . ../include)

add_library(primlet_vendor STATIC gpu/vendor.cpp)
primlet_compile_options(primlet_vendor)
target_include_directories(primlet_vendor PUBLIC . ../include)
target_link_libraries(primlet_vendor PRIVATE ${CMAKE_DL_LIBS})

find_package(nlohmann_json 3.9 QUIET)
primlet_require(nlohmann_json_FOUND "nlohmann/json for primlet-perf (or -DPRIMLET_PERF=OFF)" nlohmann-json3-dev)

# All of the tool but its main function, which a fuzzer replaces.
file(GLOB perf_sources CONFIGURE_DEPENDS command/*.cpp drivers/*.cpp measure/*.cpp measure/${PRIMLET_ARCHITECTURE}/*.cpp)
add_library(primlet_perf STATIC ${perf_sources} gpu/contender.cpp peers/peers.cpp peers/pytorch.cpp report.cpp)
primlet_compile_options(primlet_perf)
target_link_libraries(primlet_perf PUBLIC primlet_oracle primlet_vendor primlet::primlet nlohmann_json::nlohmann_json TBB::tbb)
add_executable(primlet-perf main.cpp)
primlet_compile_options(primlet-perf)
target_link_libraries(primlet-perf PRIVATE primlet_perf)
set_source_files_properties(measure/limit_loops.cpp measure/${PRIMLET_ARCHITECTURE}/limit_loops.cpp
    PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

# The build tree has the suites where an installed tree has them.
file(RELATIVE_PATH data_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/primlet)
set_source_files_properties(command/tokens.cpp PROPERTIES
    COMPILE_DEFINITIONS PRIMLET_PERF_DATA_FROM_BIN="${data_from_bin}")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/primlet)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/suites ${PROJECT_BINARY_DIR}/share/primlet/suites SYMBOLIC)

file(GLOB pytorch_files CONFIGURE_DEPENDS peers/pytorch_peer/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pytorch_files})
list(FILTER pytorch_files EXCLUDE REGEX "/start.py$")
file(READ peers/pytorch_peer/start.py pytorch_script)
set(pytorch_modules "")
foreach(path IN LISTS pytorch_files)
    get_filename_component(name ${path} NAME_WE)
    file(READ ${path} source)
    string(APPEND pytorch_modules "\"${name}\", R\"script(${source})script\",\n")
endforeach()
configure_file(peers/pytorch_script.hpp.in generated/pytorch_script.hpp @ONLY)
target_include_directories(primlet_perf PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(primlet_cuda_compile)
    target_sources(primlet_perf PRIVATE peers/cub.cpp)
    primlet_device_sources(primlet_perf cuda gpu/cuda_loops.cu)
    set_source_files_properties(gpu/contender.cpp peers/peers.cpp PROPERTIES COMPILE_DEFINITIONS PRIMLET_PERF_HAS_CUDA)
    target_link_libraries(primlet_perf PRIVATE CUDA::cudart_static)
endif()

find_package(dnnl 3 QUIET CONFIG)
if(dnnl_FOUND)
    message(STATUS "primlet-perf: oneDNN ${dnnl_VERSION} is the onednn peer")
    find_package(OpenMP REQUIRED COMPONENTS CXX)
    target_sources(primlet_perf PRIVATE peers/onednn/images.cpp peers/onednn/peer.cpp peers/onednn/recipes.cpp)
    target_compile_definitions(primlet_perf PRIVATE PRIMLET_PERF_HAS_ONEDNN)
    target_link_libraries(primlet_perf PRIVATE DNNL::dnnl)
    # Named outright, since CMake drops a link path inside the source tree, where scripts/peers puts oneDNN.
    set_property(TARGET primlet-perf APPEND PROPERTY INSTALL_RPATH $<TARGET_FILE_DIR:DNNL::dnnl>)
    set_source_files_properties(peers/onednn/peer.cpp PROPERTIES COMPILE_FLAGS ${OpenMP_CXX_FLAGS})
    # A prebuilt oneDNN may need the newer C++ and OpenMP runtimes beside it, which are found when the tool starts.
    target_link_options(primlet-perf PRIVATE SHELL:${OpenMP_CXX_FLAGS} LINKER:--allow-shlib-undefined)
else()
    message(STATUS "primlet-perf: no oneDNN 3, so no onednn peer")
endif()
