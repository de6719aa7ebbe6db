#include "cpu/attention/checks.hpp"

#include "cpu/attention/heads.hpp"

namespace primlet::cpu::attention {
namespace {

using std::int64_t;

void check_offsets(core::slot name, const core::tensor& offsets, int64_t tokens, const char* meaning) {
    for (int64_t index = 0, least = 0; index < offsets.shape[0]; ++index) {
        const int64_t offset = read_index(offsets, index * offsets.strides[0]);
        if (offset < least || offset > tokens)
            core::invalid(name, core::dims{index}, " is ", offset, ", expected ", least, " to ", tokens, ' ', meaning);
        least = offset;
    }
}

void check_pages(const sequence& own) {
    const core::attention_problem& problem = own.problem;
    const core::tensor& table = *problem.page_table;
    const core::range keys = own.keys_seen();
    if (keys.size() == 0)
        return;
    for (int64_t entry = keys.begin / problem.page_size; entry * problem.page_size < keys.end; ++entry)
        if (const int64_t page = read_index(table, own.index * table.strides[0] + entry * table.strides[1]);
            page < 0 || page >= problem.pages) [[unlikely]]
            core::invalid("page_table", core::dims{own.index, entry}, " is ", page, ", expected 0 to ",
                          problem.pages - 1, " for the cache's pages");
}

} // namespace

void check_ranges(const core::attention_problem& problem) {
    if (problem.query_lengths != nullptr)
        check_indices({PRIMLET_ARG_QUERY_LENGTHS}, *problem.query_lengths, problem.queries + 1, "for query's length");
    if (problem.key_lengths != nullptr)
        check_indices({PRIMLET_ARG_KEY_LENGTHS}, *problem.key_lengths, problem.keys + 1,
                      problem.page_table != nullptr ? "for the pages in the table" : "for key's length");
    if (problem.query_offsets != nullptr)
        check_offsets({PRIMLET_ARG_QUERY_OFFSETS}, *problem.query_offsets, problem.queries, "for query's tokens");
    if (problem.key_offsets != nullptr)
        check_offsets({PRIMLET_ARG_KEY_OFFSETS}, *problem.key_offsets, problem.keys, "for key's tokens");
    for (int64_t index = 0; problem.page_table != nullptr && index < problem.batch; ++index)
        check_pages({problem, index});
}

} // namespace primlet::cpu::attention
