#include "cpu/runtime/isa.hpp"

namespace primlet::cpu {

isa detect_isa() { return {}; }
bool request_amx() { return false; }
std::string processor_model() { return "unknown"; }
microarchitecture detect_microarchitecture() { return microarchitecture::other; }

} // namespace primlet::cpu
