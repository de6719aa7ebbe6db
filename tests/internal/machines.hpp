// Machines that hwloc makes up.
#pragma once

namespace primlet::test {

constexpr const char* two_socket_xeon =
    "pack:2 numa:1 l3:1(size=28835840) l2:20(size=1048576) l1d:1(size=32768) core:1 pu:2";
constexpr const char* many_l3_epyc =
    "pack:1 numa:1 l3:16(size=16777216) l2:4(size=524288) l1d:1(size=32768) core:1 pu:1";
constexpr const char* no_cache_information = "pack:1 core:8 pu:1";

} // namespace primlet::test
