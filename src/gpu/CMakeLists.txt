file(GLOB host_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp */*.cpp)
file(GLOB kernels RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */*.cu)
list(FILTER host_sources EXCLUDE REGEX "^platform/")

# The host code knows no vendor, so all modules share one build of it.
add_library(primlet_gpu OBJECT EXCLUDE_FROM_ALL ${host_sources})
primlet_compile_options(primlet_gpu)
target_link_libraries(primlet_gpu PUBLIC primlet_core)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_DEFINITIONS "${build_id_definition}")
set_target_properties(primlet_gpu PROPERTIES PRIMLET_KERNELS "${kernels}")

# A loadable backend, which goes beside the library. It still needs its kernels.
function(primlet_add_module target)
    add_library(${target} MODULE ${ARGN})
    primlet_compile_options(${target})
    target_link_libraries(${target} PRIVATE primlet_core primlet_gpu)
    target_link_options(${target} PRIVATE
        LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map LINKER:--no-undefined)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:primlet>)
endfunction()

if(primlet_cuda_compile)
    primlet_add_module(primlet-cuda platform/cublas_lt.cpp platform/runtime.cpp)
    primlet_device_sources(primlet-cuda cuda ${kernels})
    target_compile_definitions(primlet-cuda PRIVATE PRIMLET_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}"
        PRIMLET_NEWEST_CUDA_ARCHITECTURE=${primlet_newest_cuda_architecture})
    target_link_libraries(primlet-cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
endif()

if(primlet_rocm_compile)
    primlet_add_module(primlet-rocm platform/runtime.cpp)
    primlet_device_sources(primlet-rocm rocm ${kernels})
    target_compile_definitions(primlet-rocm PRIVATE PRIMLET_GPU_ROCM __HIP_PLATFORM_AMD__)
    target_include_directories(primlet-rocm SYSTEM PRIVATE ${PRIMLET_HIP_INCLUDE_DIR})
    target_link_libraries(primlet-rocm PRIVATE ${PRIMLET_HIP_LIBRARY})
endif()
