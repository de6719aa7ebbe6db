#include "cpu/runtime/cpu_quota.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <sstream>

namespace primlet::cpu {
namespace {

constexpr std::int64_t unlimited = std::numeric_limits<int>::max();

bool lists_cpu(const std::string& comma_list) { return ("," + comma_list + ",").find(",cpu,") != std::string::npos; }

/// The process's group in the unified hierarchy, or in version 1's hierarchy of the cpu controller.
std::string group_of_process(const std::string& root, bool unified) {
    std::ifstream groups{root + "/proc/self/cgroup"};
    std::string id;
    std::string controllers;
    std::string path;
    while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path))
        if (unified ? controllers.empty() : lists_cpu(controllers))
            return path;
    return "/";
}

std::int64_t quota_in(const std::string& folder, bool unified) {
    std::int64_t quota = 0; // "max" and -1 both mean no limit.
    std::int64_t period = 0;
    if (unified) {
        std::ifstream{folder + "/cpu.max"} >> quota >> period;
    } else {
        std::ifstream{folder + "/cpu.cfs_quota_us"} >> quota;
        std::ifstream{folder + "/cpu.cfs_period_us"} >> period;
    }
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : unlimited;
}

/// The tightest quota from the process's group up to the mount point. A container's mount shows only a subtree.
std::int64_t quota_under(const std::string& mount_point, const std::string& subtree, std::string group, bool unified) {
    if (subtree != "/")
        group = group.starts_with(subtree) ? group.substr(subtree.size()) : "";
    std::int64_t tightest = quota_in(mount_point, unified);
    for (; group.size() > 1 && group.front() == '/'; group.erase(group.rfind('/')))
        tightest = std::min(tightest, quota_in(mount_point + group, unified));
    return tightest;
}

} // namespace

std::optional<int> cpu_quota(const std::string& root) {
    std::int64_t tightest = unlimited;
    std::ifstream mounts{root + "/proc/self/mountinfo"};
    for (std::string line; std::getline(mounts, line);) {
        // ID PARENT DEVICE SUBTREE MOUNT_POINT ... - TYPE SOURCE OPTIONS
        const std::size_t separator = line.find(" - cgroup");
        if (separator == std::string::npos)
            continue;
        std::string skipped;
        std::string subtree;
        std::string mount_point;
        std::string type;
        std::string options;
        std::istringstream{line} >> skipped >> skipped >> skipped >> subtree >> mount_point;
        std::istringstream{line.substr(separator)} >> skipped >> type >> skipped >> options;
        if (const bool unified = type == "cgroup2"; unified || lists_cpu(options))
            tightest =
                std::min(tightest, quota_under(root + mount_point, subtree, group_of_process(root, unified), unified));
    }
    return tightest < unlimited ? std::optional{static_cast<int>(tightest)} : std::nullopt;
}

} // namespace primlet::cpu
