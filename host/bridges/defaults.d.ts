/** `recap bridge` writes this module with the server's address and its token's file. */
declare const defaults: { url: string; tokenFile: string };
export default defaults;
