# Checks which CUDA architectures each release of the toolkit builds for. Run it with cmake -P.
cmake_minimum_required(VERSION 3.22)

# The variables below stand in for a toolkit.
macro(find_package)
endmacro()
set(PRIMLET_CUDA ON)
set(CUDAToolkit_FOUND ON)
set(CUDAToolkit_NVCC_EXECUTABLE nvcc)

function(expect release chosen code)
    set(CUDAToolkit_VERSION ${release})
    unset(PRIMLET_CUDA_ARCHITECTURES CACHE)
    if(chosen)
        set(PRIMLET_CUDA_ARCHITECTURES "${chosen}" CACHE STRING "")
    endif()
    include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../cmake/gpu_toolkits.cmake)
    list(FILTER primlet_cuda_compile INCLUDE REGEX "^-gencode")
    list(TRANSFORM primlet_cuda_compile REPLACE ".*,code=" "" OUTPUT_VARIABLE built)
    if(NOT built STREQUAL code)
        message(SEND_ERROR "CUDA ${release} builds for ${built}, expected ${code}")
    endif()
endfunction()

expect(12.6.85 "" "sm_80;sm_89;sm_90a;compute_90")
expect(12.8.61 "" "sm_80;sm_89;sm_90a;sm_100;sm_120;compute_120")
expect(13.0.88 "" "sm_80;sm_89;sm_90a;sm_100;sm_120;compute_120")
expect(13.0.88 "75;90" "sm_75;sm_90a;compute_90")
