#include "measure/memory.hpp"

#include "gpu/contender.hpp"

#include <cmath>
#include <fstream>
#include <iomanip>
#include <sys/resource.h>
#include <unistd.h>

namespace primlet::perf {
namespace {

constexpr double most_sets = 32768;

double memory_limit() {
    double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
        if (double allowed = 0; std::ifstream{file} >> allowed)
            bytes = std::min(bytes, allowed);
    if (rlimit address_space{}; getrlimit(RLIMIT_AS, &address_space) == 0)
        bytes = std::min(bytes, static_cast<double>(address_space.rlim_cur));
    return bytes;
}

bool rotates(const operand& tensor, const settings& how) {
    return how.times && (how.cold_cache == "all" || (how.cold_cache == "wei" && tensor.name.starts_with("weights")));
}

} // namespace

void require_memory(const problem& work, const settings& how) {
    static const double available = memory_limit();
    double needed = 0;
    for (const operand& tensor : work.operands()) {
        // The oracle may copy an output, packing copies the weights, and each peer and the limit may copy anything.
        const std::size_t copies =
            (tensor.is_output || tensor.name == "weights" ? 2 : 1) + how.peers.size() + (how.times ? 1 : 0);
        needed += tensor.arrangement.span_bytes() * static_cast<double>(copies);
    }
    if (needed > available)
        skip("the problem is too big: it needs about ", std::setprecision(3), needed / 0x1p30,
             " GiB of memory, and there are ", available / 0x1p30, " GiB");
}

std::vector<tensor_set> make_tensors(const problem& work, const settings& how, const engine& where) {
    std::vector<tensor_set> sets(1);
    double rotated_bytes = 0;
    const std::vector<operand> operands = work.operands();
    for (const operand& tensor : operands) {
        sets[0].emplace(tensor.name, oracle::host_tensor{tensor.arrangement});
        rotated_bytes += rotates(tensor, how) ? tensor.arrangement.span_bytes() : 0;
    }
    work.fill(sets[0]);
    if (rotated_bytes == 0 || is_gpu(where)) // A GPU always rotates, and makes its own copies.
        return sets;

    const auto cache_bytes = static_cast<double>(where.query(property::l3_bytes) * where.query(property::l3_groups) +
                                                 where.query(property::l2_bytes) * where.query(property::cores));
    sets.resize(static_cast<std::size_t>(std::min(std::ceil(2 * cache_bytes / rotated_bytes), most_sets)),
                tensor_set{sets[0]});
    for (std::size_t index = 1; index < sets.size(); ++index)
        for (const operand& tensor : operands)
            if (rotates(tensor, how))
                sets[index].at(tensor.name) = sets[0].at(tensor.name).clone();
    return sets;
}

} // namespace primlet::perf
