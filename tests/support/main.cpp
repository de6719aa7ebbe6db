// doctest's runner, with options of ours:
//   --isa=NAME        tests that tier, and exits with 77 (skipped) if this processor lacks it
//   --engine=NAME     tests that GPU, and exits with 77 if there is none
//   --quick           runs a seventh of each sweep
//   --emulated=NAME   is quicker still, and fails unless the library picks that tier by itself
#define DOCTEST_CONFIG_IMPLEMENT
#include "support/support.hpp"

#include <cstdlib>
#include <iostream>
#include <span>

namespace {

int one_case_in = 1;

bool opens(const std::string& name) try {
    primlet::test::tested_engine_name = name;
    primlet::test::tested_engine();
    return true;
} catch (const primlet::error& failure) {
    if (failure.status() != primlet::status::backend_unavailable)
        throw;
    std::cout << "Skipped: " << failure.what() << ".\n";
    return false;
}

} // namespace

bool primlet::test::runs_next_case() {
    static oracle::random_bits random{7};
    return one_case_in == 1 || random.below(one_case_in) == 0;
}

int main(int argc, char** argv) try {
    for (const std::string argument : std::span(argv, argc)) {
        if (argument == "--quick")
            one_case_in = 7;
        if (argument.starts_with("--emulated=")) {
            one_case_in = 28;
            if (primlet::test::tested_engine().isa() != argument.substr(11))
                throw std::runtime_error("the library chose " + primlet::test::tested_engine().isa());
        }
        if (argument.starts_with("--engine=") && !opens(argument.substr(9)))
            return 77;
        if (!argument.starts_with("--isa="))
            continue;
        const std::string wanted = argument.substr(6);
        setenv("PRIMLET_MAX_ISA", wanted.c_str(), 1);
        if (primlet::test::tested_engine().isa() != wanted) {
            std::cout << "Skipped: this processor lacks " << wanted << ".\n";
            return 77;
        }
    }
    return doctest::Context{argc, argv}.run();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
