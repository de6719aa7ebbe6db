// primlet-perf: checks and times primlet's primitives. See docs/perf.md.
#include "command/help.hpp"
#include "peers/peers.hpp"
#include "report.hpp"

#include <iostream>

namespace primlet::perf {
namespace {

/// A missing engine or peer stops the run before its first problem.
void require_engines_and_peers(const command& wanted) {
    for (const auto& [name, how] : wanted.engines)
        open_engine(how);
    for (const auto& [name, isa] : wanted.peers)
        start_peer(name, isa);
}

int run_command(const command& wanted) {
    if (wanted.switches.help) {
        print_help(std::cout);
        return 0;
    }
    if (wanted.switches.version) {
        std::cout << "primlet-perf " << version() << '\n';
        return 0;
    }
    if (!wanted.names_problems && !wanted.switches.machine)
        refuse("there is no problem to run. Try --matmul 64x128:128x32, or see --help");
    require_engines_and_peers(wanted);
    if (wanted.switches.machine || !wanted.switches.json)
        print_machine(open_engine(wanted.first_settings), wanted.switches.json);
    if (!wanted.names_problems)
        return 0;

    report results{wanted};
    for_each_job(wanted, [&](const job& next) {
        results.add(next, run(next, [&](const std::string& step) { results.progress(next, step); }));
    });
    return results.finish() ? 0 : 1;
}

int fail(const char* message, int exit_status) {
    std::cerr << "primlet-perf: " << message << '\n';
    return exit_status;
}

} // namespace
} // namespace primlet::perf

int main(int argc, char** argv) {
    using namespace primlet::perf;
    try {
        const int exit_status = run_command(read_command(read_tokens({argv + 1, argv + argc})));
        return std::cout.flush() ? exit_status : fail("cannot write the results", 1);
    } catch (const usage_error& error) {
        return fail(error.what(), 2);
    } catch (const primlet::error& error) { // No such engine, or a bad PRIMLET_* variable.
        return fail(error.what(), 2);
    } catch (const std::exception& error) {
        return fail(error.what(), 1);
    }
}
