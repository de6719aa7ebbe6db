# Finds CUDA and HIP, and compiles device code for either. It calls the compilers itself, because CMake before 3.25.2
# knows no CUDA C++20, and its HIP language does not find Debian's layout.
set(PRIMLET_ROCM_ARCHITECTURES gfx90a CACHE STRING "AMD GPUs to build for")
set(PRIMLET_HIP_FLAGS "" CACHE STRING "More flags for the HIP compiler")

if(PRIMLET_CUDA)
    find_package(CUDAToolkit 12 QUIET)
endif()
if(PRIMLET_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(architectures 80 89 90)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
        list(APPEND architectures 100 120)
    endif()
    set(PRIMLET_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "Compute capabilities; the last also gets PTX")
    message(STATUS "primlet: CUDA ${CUDAToolkit_VERSION} for ${PRIMLET_CUDA_ARCHITECTURES}")
    set(primlet_cuda_compile ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} --fmad=false
        -Xcompiler -fPIC -Xcompiler -fvisibility=hidden)
    foreach(capability IN LISTS PRIMLET_CUDA_ARCHITECTURES)
        string(REGEX REPLACE "^90$" 90a capability ${capability}) # Hopper's fastest products are its own.
        list(APPEND primlet_cuda_compile -gencode=arch=compute_${capability},code=sm_${capability})
    endforeach()
    list(GET PRIMLET_CUDA_ARCHITECTURES -1 capability)
    list(APPEND primlet_cuda_compile -gencode=arch=compute_${capability},code=compute_${capability})
    string(REGEX MATCH "^[0-9]+" primlet_newest_cuda_architecture ${capability})
    if(PRIMLET_WERROR)
        list(APPEND primlet_cuda_compile -Werror=all-warnings)
    endif()
else()
    message(STATUS "primlet: no CUDA module")
endif()

if(PRIMLET_ROCM)
    set(rocm_roots ${ROCM_PATH} $ENV{ROCM_PATH} /opt/rocm)
    find_program(PRIMLET_HIP_COMPILER hipcc HINTS ${rocm_roots} PATH_SUFFIXES bin)
    find_library(PRIMLET_HIP_LIBRARY amdhip64 HINTS ${rocm_roots} PATH_SUFFIXES lib)
    find_path(PRIMLET_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ${rocm_roots} PATH_SUFFIXES include)
endif()
if(PRIMLET_ROCM AND PRIMLET_HIP_COMPILER AND PRIMLET_HIP_LIBRARY AND PRIMLET_HIP_INCLUDE_DIR)
    message(STATUS "primlet: ROCm for ${PRIMLET_ROCM_ARCHITECTURES}")
    separate_arguments(more_flags UNIX_COMMAND "${PRIMLET_HIP_FLAGS}")
    list(TRANSFORM PRIMLET_ROCM_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE targets)
    set(primlet_rocm_compile ${PRIMLET_HIP_COMPILER} -x hip ${targets} ${more_flags} -ffp-contract=off -fPIC
        -fvisibility=hidden -Wall -Wextra)
    if(PRIMLET_WERROR)
        list(APPEND primlet_rocm_compile -Werror)
    endif()
else()
    message(STATUS "primlet: no ROCm module")
endif()

# Adds sources in this folder to a target, compiled for `platform`, which is cuda or rocm.
function(primlet_device_sources target platform)
    foreach(source IN LISTS ARGN)
        string(MAKE_C_IDENTIFIER ${platform}_${source} name)
        set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
        add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
            COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${primlet_${platform}_compile} -std=c++20 -O3
                -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include -MD -MF ${object}.d
                -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
            COMMENT "Building ${platform} object ${source}")
        target_sources(${target} PRIVATE ${object})
    endforeach()
endfunction()
