/* Compiles pipelines, and keeps the driver's cache of them with the host from run to run. All have one
 * layout: push constants, and the buffer of constants. */
#include "pipelines.h"

#include "weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The build writes this: for each shader, its SPIR-V and an entry of `shaders`. */
typedef struct {
    const char *name;
    const uint32_t *words;
    size_t bytes;
} shader;
#include "shaders.inc"

enum { BUCKETS = 256 };

typedef struct made_pipeline {
    struct made_pipeline *next;
    kernel kernel;
    VkPipeline pipeline;
} made_pipeline;

struct pipeline_store {
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool set_pool;
    VkDescriptorSet set;
    VkPipelineLayout layout;
    VkPipelineCache cache;
    char key[128];
    size_t saved_bytes;
    bool grown; /* since it was saved */
    VkShaderModule modules[KERNELS];
    made_pipeline *buckets[BUCKETS];
};

static bool make_layout(const gpu *g, pipeline_store *s, sluice_fault *fault) {
    VkDescriptorSetLayoutBinding binding = {.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                            .descriptorCount = 1,
                                            .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = 1,
                                           .pBindings = &binding};
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, MOST_PARAMETER_BYTES};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &s->set_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &range};
    return CREATE(DescriptorSetLayout, g->device, &set, &s->set_layout, "make a layout", fault) &&
           CREATE(PipelineLayout, g->device, &layout, &s->layout, "make a layout", fault);
}

static bool make_set(const gpu *g, pipeline_store *s, sluice_fault *fault) {
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &size};
    if (!CREATE(DescriptorPool, g->device, &pool, &s->set_pool, "make a descriptor", fault))
        return false;
    VkDescriptorSetAllocateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                       .descriptorPool = s->set_pool,
                                       .descriptorSetCount = 1,
                                       .pSetLayouts = &s->set_layout};
    if (!succeeded(vkAllocateDescriptorSets(g->device, &set, &s->set), "make a descriptor", fault))
        return false;
    VkDescriptorBufferInfo buffer = {g->constants->parts[0].buffer, 0, VK_WHOLE_SIZE};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = s->set,
                                  .descriptorCount = 1,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = &buffer};
    vkUpdateDescriptorSets(g->device, 1, &write, 0, NULL);
    return true;
}

static bool recall_cache(const gpu *g, pipeline_store *s, sluice_fault *fault) {
    const VkPhysicalDeviceProperties *device = &g->adapter.properties;
    int used = snprintf(s->key, sizeof s->key, "vulkan pipelines %s %x %x %x ",
                        g->matrices ? "matrix"
                        : g->dot    ? "dot"
                                    : "plain",
                        device->vendorID, device->deviceID, device->driverVersion);
    for (size_t i = 0; i < VK_UUID_SIZE; i++)
        used += snprintf(s->key + used, sizeof s->key - (size_t)used, "%02x", device->pipelineCacheUUID[i]);
    size_t size = g->host->recall(g->host, s->key, NULL, 0);
    void *data = size ? malloc(size) : NULL;
    s->saved_bytes = data && g->host->recall(g->host, s->key, data, size) == size ? size : 0;
    VkPipelineCacheCreateInfo create = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = s->saved_bytes,
                                        .pInitialData = data};
    bool ok = CREATE(PipelineCache, g->device, &create, &s->cache, "make a pipeline cache", fault);
    free(data);
    return ok;
}

bool pipelines_open(gpu *g, sluice_fault *fault) {
    pipeline_store *s = g->pipelines = allocate_host(1, sizeof *s, fault);
    return s && weights_upload_codebooks(g, fault) && make_layout(g, s, fault) && make_set(g, s, fault) &&
           recall_cache(g, s, fault);
}

/* A failure only costs the next run some compiling. */
void pipelines_save(gpu *g) {
    pipeline_store *s = g->pipelines;
    size_t size = 0;
    if (!s->grown)
        return;
    s->grown = false;
    if (vkGetPipelineCacheData(g->device, s->cache, &size, NULL) != VK_SUCCESS || size <= s->saved_bytes)
        return;
    void *data = malloc(size);
    if (data && vkGetPipelineCacheData(g->device, s->cache, &size, data) == VK_SUCCESS)
        g->host->remember(g->host, s->key, data, s->saved_bytes = size);
    free(data);
}

void pipelines_close(gpu *g) {
    pipeline_store *s = g->pipelines;
    if (!s)
        return;
    pipelines_save(g);
    for (size_t i = 0; i < BUCKETS; i++)
        for (made_pipeline *made = s->buckets[i], *next; made; made = next) {
            next = made->next;
            vkDestroyPipeline(g->device, made->pipeline, NULL);
            free(made);
        }
    for (size_t i = 0; i < KERNELS; i++)
        vkDestroyShaderModule(g->device, s->modules[i], NULL);
    vkDestroyPipelineCache(g->device, s->cache, NULL);
    vkDestroyPipelineLayout(g->device, s->layout, NULL);
    vkDestroyDescriptorPool(g->device, s->set_pool, NULL);
    vkDestroyDescriptorSetLayout(g->device, s->set_layout, NULL);
    free(s);
}

static bool load_module(const gpu *g, kernel_name name, sluice_fault *fault) {
    VkShaderModule *module = &g->pipelines->modules[name];
    VkShaderModuleCreateInfo create = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = shaders[name].bytes,
                                       .pCode = shaders[name].words};
    return *module || CREATE(ShaderModule, g->device, &create, module, "load a shader", fault);
}

static bool compile(const gpu *g, const kernel *k, VkPipeline *pipeline, sluice_fault *fault) {
#define SETTING_ENTRY(id, name, NAME) {id, offsetof(kernel, name), sizeof(uint32_t)},
    static const VkSpecializationMapEntry entries[] = {EACH_SETTING(SETTING_ENTRY)};
    VkSpecializationInfo constants = {COUNT_OF(entries), entries, sizeof *k, k};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = k->subgroup};
    VkComputePipelineCreateInfo create = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = g->adapter.must_ask_for_subgroup ? &subgroup : NULL,
                  .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = g->pipelines->modules[k->name],
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = g->pipelines->layout};
    char line[128];
    snprintf(line, sizeof line, "compile %s (format %u, alignment %u, %u threads)", shaders[k->name].name,
             k->format, k->alignment, k->threads);
    g->host->log(g->host, 0, line);
    return succeeded(vkCreateComputePipelines(g->device, g->pipelines->cache, 1, &create, NULL, pipeline),
                     line, fault);
}

static const made_pipeline *find_or_make(const gpu *g, const kernel *k, sluice_fault *fault) {
    pipeline_store *s = g->pipelines;
    made_pipeline **bucket = &s->buckets[(k->format * KERNELS + k->name) % BUCKETS];
    for (const made_pipeline *made = *bucket; made; made = made->next)
        if (!memcmp(&made->kernel, k, sizeof *k))
            return made;
    made_pipeline *made = allocate_host(1, sizeof *made, fault);
    if (!made || !load_module(g, k->name, fault) || !compile(g, k, &made->pipeline, fault)) {
        free(made);
        return NULL;
    }
    made->kernel = *k;
    made->next = *bucket;
    s->grown = true;
    return *bucket = made;
}

bool pipelines_bind(gpu *g, command_list *list, const kernel *k, const void *parameters, uint32_t bytes,
                    sluice_fault *fault) {
    const pipeline_store *s = g->pipelines;
    const made_pipeline *made = find_or_make(g, k, fault);
    if (!made || !list)
        return made;
    if (!list->has_constants)
        vkCmdBindDescriptorSets(list->commands, VK_PIPELINE_BIND_POINT_COMPUTE, s->layout, 0, 1, &s->set, 0,
                                NULL);
    list->has_constants = true;
    vkCmdBindPipeline(list->commands, VK_PIPELINE_BIND_POINT_COMPUTE, made->pipeline);
    vkCmdPushConstants(list->commands, s->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, bytes, parameters);
    return true;
}
