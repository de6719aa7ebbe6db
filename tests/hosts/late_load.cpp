// An exit handler that is older than the library runs after the library's destructors, and after oneTBB's.
#include "hosts/square.hpp"

#include <cstdlib>
#include <dlfcn.h>

namespace {

decltype(primlet_sgemm)* sgemm = nullptr;

void multiply() {
    if (sgemm == nullptr || !primlet::test::squares_by(sgemm))
        std::_Exit(1);
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 2 || std::atexit(multiply) != 0)
        return 2;
    sgemm = reinterpret_cast<decltype(sgemm)>(dlsym(dlopen(argv[1], RTLD_NOW), "primlet_sgemm"));
    multiply();
}
