# Defines primlet::hwloc, since hwloc has no CMake package. The installed package of a static build uses this too.
find_path(PRIMLET_HWLOC_INCLUDE_DIR hwloc.h)
find_library(PRIMLET_HWLOC_LIBRARY hwloc)

set(primlet_hwloc_FOUND FALSE)
if(PRIMLET_HWLOC_INCLUDE_DIR AND PRIMLET_HWLOC_LIBRARY)
    set(primlet_hwloc_FOUND TRUE)
    if(NOT TARGET primlet::hwloc)
        add_library(primlet::hwloc UNKNOWN IMPORTED)
        set_target_properties(primlet::hwloc PROPERTIES
            IMPORTED_LOCATION "${PRIMLET_HWLOC_LIBRARY}"
            INTERFACE_INCLUDE_DIRECTORIES "${PRIMLET_HWLOC_INCLUDE_DIR}")
    endif()
endif()
