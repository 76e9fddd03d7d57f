// The least that a host can do between two launches of a CUDA graph.
extern "C" int cuGraphLaunch(void* graph, void* stream);

extern "C" int replay(void* graph, void* stream, long count) {
    for (long i = 0; i < count; ++i) {
        if (int status = cuGraphLaunch(graph, stream)) return status;
    }
    return 0;
}
