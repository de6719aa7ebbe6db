#include "command/help.hpp"

#include "drivers/absent.hpp"

#include <iomanip>

namespace primlet::perf {
namespace {

void print_options(std::ostream& out, const std::vector<option>& options) {
    for (const option& entry : options) {
        const std::vector<std::string> usage = split(entry.usage, '\t');
        if (usage.size() != 2) // Known only so that its problems can be skipped.
            continue;
        const bool is_switch = usage[0].empty();
        out << "  " << std::left << std::setw(29) << text("--", entry.name, is_switch ? "" : "=", usage[0]) << ' '
            << usage[1] << (is_switch || entry.fallback.empty() ? "" : text(" [", entry.fallback, ']')) << '\n';
    }
}

} // namespace

void print_help(std::ostream& out) {
    out << R"(Usage: primlet-perf --DRIVER [OPTION | PROBLEM]...

Checks and times primlet's primitives. It reads benchdnn's command lines and batch files: a problem runs with the
options before it, and a comma list gives alternatives. Defaults are in brackets.

Examples:
  primlet-perf --matmul --mode=CP --bia-dt=f32 12544x3072:3072x768
  primlet-perf --matmul --mode=P --peer=onednn --attr-post-ops=,gelu_erf 128x384:384x1536
  primlet-perf --conv --mode=P --peer=onednn --attr-fpmath=strict,relaxed mb1ic64ih56oc64kh3ph1
  primlet-perf --masked-select --mode=P --threads=1,2 --density=0.1,0.9 1024x1000
  primlet-perf --mode=P --json --batch=suites/matmul-f32

General:
  --batch=FILE                  Reads options and problems from a file; suites/NAME finds the installed suites
                                A trace from PRIMLET_VERBOSE=1 runs each distinct call once, and ends with their shares
  --match=REGEX                 Runs only the problems that match
  --start=N                     Leaves out the first N problems
  --reset                       Restores the driver's options and --match
  --json                        Prints one JSON object for each problem instead of a table
  --machine                     Prints the processor, caches and threads that primlet found
  --version, --help
)";
    print_options(out, settings::options());
    for (const driver& each : drivers()) {
        out << "\n--" << each.name << ", with problems " << each.problem_form << ":\n";
        print_options(out, each.options);
    }
    out << "\nThe problems of benchdnn's other drivers are skipped:\n ";
    for (const driver& each : absent_drivers())
        out << ' ' << each.name;
    out << "\n\nThe exit status is 0 if no problem failed, 1 if one did, and 2 for a bad command line.\n";
}

} // namespace primlet::perf
