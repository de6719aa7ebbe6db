# The library once more, with AMX's instructions done by vector ones. LD_LIBRARY_PATH picks its folder.
set(other_tiers ${PRIMLET_TIER_OBJECTS})
list(REMOVE_ITEM other_tiers $<TARGET_OBJECTS:primlet_avx512_amx>)

add_library(primlet_emulated_amx OBJECT $<TARGET_PROPERTY:primlet_avx512_amx,SOURCES>)
primlet_compile_options(primlet_emulated_amx)
target_include_directories(primlet_emulated_amx PRIVATE . $<TARGET_PROPERTY:primlet_avx512_amx,INCLUDE_DIRECTORIES>)
target_compile_definitions(primlet_emulated_amx PRIVATE $<TARGET_PROPERTY:primlet_avx512_amx,COMPILE_DEFINITIONS>)
target_compile_options(primlet_emulated_amx PRIVATE $<TARGET_PROPERTY:primlet_avx512_amx,COMPILE_OPTIONS>)

add_library(primlet-amx-emulator SHARED detection.cpp ${other_tiers})
primlet_compile_options(primlet-amx-emulator)
target_link_libraries(primlet-amx-emulator PRIVATE primlet_core primlet_common primlet_emulated_amx)
target_link_options(primlet-amx-emulator PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map
    LINKER:--wrap=_ZN7primlet3cpu10detect_isaEv,--wrap=_ZN7primlet3cpu11request_amxEv)
set_target_properties(primlet-amx-emulator PROPERTIES
    OUTPUT_NAME primlet SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/amx_emulator)
