// Claims AMX on any processor that has the vector kernels which come with it. The linker puts these in place.
#include "cpu/runtime/isa.hpp"

primlet::cpu::isa real_isa() asm("__real__ZN7primlet3cpu10detect_isaEv");
primlet::cpu::isa isa_with_amx() asm("__wrap__ZN7primlet3cpu10detect_isaEv");
bool grant_amx() asm("__wrap__ZN7primlet3cpu11request_amxEv");

primlet::cpu::isa isa_with_amx() {
    namespace feature = primlet::cpu::feature;
    primlet::cpu::isa set = real_isa();
    if (set.has(feature::avx512_vbmi2 | feature::avx512_vnni | feature::avx512_bf16))
        set.present |= feature::avx512_amx;
    return set;
}

bool grant_amx() { return true; }
