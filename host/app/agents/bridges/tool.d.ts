// `recap bridge` writes this module from host/app/storage/archive/tool.json.
declare const tool: { name: string; description: string; parameters: object };
export default tool;
