// doctest's runner, with options of ours:
//   --isa=NAME        tests that tier, and exits with 77 (skipped) if this processor lacks it
//   --engine=NAME     tests that GPU, and exits with 77 if there is none. Tests whose names end in "on a CPU" are left
//   out
//   --quick           runs a seventh of each sweep
//   --emulated=NAME   is quicker still, and fails unless the library picks that tier by itself
#define DOCTEST_CONFIG_IMPLEMENT
#include "support/support.hpp"

#include <cstdlib>
#include <iostream>
#include <span>

namespace {

int one_case_in = 1;
int cases_left_out = 0;

/// Says so if a test checked nothing because all of its cases were left out.
struct skip_listener : doctest::IReporter {
    explicit skip_listener(const doctest::ContextOptions& /*options*/) {}

    void test_case_start(const doctest::TestCaseData& test) override {
        name = test.m_name;
        cases_left_out = 0;
    }
    void test_case_end(const doctest::CurrentTestCaseStats& done) override {
        if (done.numAssertsCurrentTest == 0 && cases_left_out > 0)
            std::cout << "Left out of this quick run, and not passed: " << name << ".\n";
    }

    void report_query(const doctest::QueryData& /*query*/) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats& /*totals*/) override {}
    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*thrown*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*result*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}

    const char* name = "";
};

REGISTER_LISTENER("skips", 1, skip_listener);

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
    const bool runs = one_case_in == 1 || random.below(one_case_in) == 0;
    cases_left_out += runs ? 0 : 1;
    return runs;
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
    doctest::Context context{argc, argv};
    if (primlet::test::tested_engine_name != "cpu") {
        context.addFilter("test-case-exclude", "* on a CPU");
        context.addFilter("source-file-exclude", "*matmul/blocks.cpp,*matmul/integers.cpp,*matmul/math_modes.cpp");
        if (primlet::test::tested_engine().model() != "emulator") // Unreadable pages cannot be copied to a device.
            context.addFilter("source-file-exclude", "*unread_memory.cpp");
    }
    return context.run();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
