/** `recap bridge` writes this module with the server's address and its token's file. */
declare const defaults: { agent: string; url: string; tokenFile: string };
export default defaults;
