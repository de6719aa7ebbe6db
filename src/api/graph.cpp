#include "api/handles.hpp"

using namespace primlet;

struct primlet_graph {
    primlet_stream on; ///< The calls use its scratch.
    std::unique_ptr<const core::graph> impl;
};

primlet_status primlet_graph_begin(primlet_stream* stream) {
    return api::guarded("graph", [&] { api::stream_claim(stream)->begin_capture(); });
}

primlet_status primlet_graph_end(primlet_stream* stream, primlet_graph** graph) {
    return api::guarded("graph", [&] {
        if (graph != nullptr)
            *graph = nullptr;
        std::unique_ptr<const core::graph> recorded = api::stream_claim(stream)->end_capture();
        if (graph != nullptr)
            *graph = new primlet_graph{*stream, std::move(recorded)};
    });
}

void primlet_graph_destroy(primlet_graph* graph) { delete graph; }

primlet_status primlet_graph_replay(const primlet_graph* graph) {
    return api::guarded("graph", [&] {
        const api::stream_claim on{&api::required("graph", graph).on};
        graph->impl->replay();
    });
}
