# Installs the library, its headers, a CMake package and a pkg-config file. The tree can be moved afterwards.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/primlet)

install(TARGETS primlet EXPORT primlet-targets)
foreach(module primlet-cuda primlet-rocm)
    if(TARGET ${module})
        set_target_properties(${module} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
        install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
    endif()
endforeach()
install(DIRECTORY include/primlet TYPE INCLUDE)
install(EXPORT primlet-targets NAMESPACE primlet:: DESTINATION ${package_dir})

configure_file(cmake/primlet-config.cmake.in primlet-config.cmake @ONLY)
write_basic_package_version_file(primlet-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/primlet-config.cmake ${PROJECT_BINARY_DIR}/primlet-config-version.cmake
        cmake/find_hwloc.cmake DESTINATION ${package_dir})
# The backend for llama.cpp is compiled by that program's own build, so its sources are installed.
install(DIRECTORY integrations/ggml DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_static_libs "")
if(NOT PRIMLET_SHARED)
    set(pc_static_libs " -ltbb -lhwloc -lstdc++ -lm -ldl -pthread")
endif()
configure_file(cmake/primlet.pc.in primlet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/primlet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET primlet-perf)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_property(TARGET primlet-perf APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
    set_target_properties(primlet-perf PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS primlet-perf)
    install(DIRECTORY perf/suites DESTINATION ${CMAKE_INSTALL_DATADIR}/primlet)
    install(PROGRAMS perf/peers/pytorch.py DESTINATION ${CMAKE_INSTALL_DATADIR}/primlet/peers)
endif()
