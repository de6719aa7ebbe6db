# Finds what the library needs. Nothing is downloaded.

# Stops with the Debian package to install unless `found` is true.
function(primlet_require found what package)
    if(NOT ${found})
        message(FATAL_ERROR "primlet needs ${what}. On Debian and Ubuntu, install ${package}.")
    endif()
endfunction()

find_package(Threads REQUIRED)

find_package(TBB 2021 QUIET CONFIG)
primlet_require(TBB_FOUND "oneTBB 2021 or later" libtbb-dev)

include(${CMAKE_CURRENT_LIST_DIR}/find_hwloc.cmake)
primlet_require(primlet_hwloc_FOUND "hwloc 2.5 or later" libhwloc-dev)

# Header-only. Its own CMake package accepts just one major version, and primlet builds with 8 to 14.
find_path(PRIMLET_XSIMD_INCLUDE_DIR xsimd/xsimd.hpp)
primlet_require(PRIMLET_XSIMD_INCLUDE_DIR "xsimd 8 or later" libxsimd-dev)
