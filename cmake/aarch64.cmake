# A toolchain file for Debian's cross compiler. PRIMLET_SYSROOT is a folder in which arm64 packages of oneTBB and
# hwloc are unpacked. Libraries that are only headers come from this machine.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PRIMLET_SYSROOT)
set(CMAKE_FIND_ROOT_PATH ${PRIMLET_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

set(arm_libraries ${PRIMLET_SYSROOT}/usr/lib/aarch64-linux-gnu)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${PRIMLET_SYSROOT}/usr/include/aarch64-linux-gnu) # hwloc's configuration
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${arm_libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${arm_libraries})
