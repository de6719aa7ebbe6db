# Defines primlet::hwloc, since hwloc has no CMake package. The installed package of a static build uses this too.
find_path(PRIMLET_HWLOC_INCLUDE_DIR hwloc.h)
find_library(PRIMLET_HWLOC_LIBRARY hwloc)

set(primlet_hwloc_FOUND FALSE)
set(primlet_hwloc_version 0)
if(PRIMLET_HWLOC_INCLUDE_DIR AND PRIMLET_HWLOC_LIBRARY)
    file(STRINGS ${PRIMLET_HWLOC_INCLUDE_DIR}/hwloc.h primlet_hwloc_version REGEX "^#define HWLOC_API_VERSION 0x")
    string(REGEX MATCH "0x[0-9a-fA-F]+" primlet_hwloc_version "${primlet_hwloc_version}")
endif()

# Release 2.5 is the first that can describe a machine without binding the calling thread.
if(primlet_hwloc_version GREATER_EQUAL 0x020500)
    set(primlet_hwloc_FOUND TRUE)
    if(NOT TARGET primlet::hwloc)
        add_library(primlet::hwloc UNKNOWN IMPORTED)
        set_target_properties(primlet::hwloc PROPERTIES
            IMPORTED_LOCATION "${PRIMLET_HWLOC_LIBRARY}"
            INTERFACE_INCLUDE_DIRECTORIES "${PRIMLET_HWLOC_INCLUDE_DIR}")
    endif()
endif()
