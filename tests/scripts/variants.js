// One provider in several qualities. A test appends the line that exports one of them as `summarize`.

function lines(messages) {
  const said = messages.filter((message) => ["user", "assistant"].includes(message.role) && message.text.trim());
  return said.map((message) => `${message.role}: ${message.text.replace(/\s+/g, " ")}`);
}

function clip(lines, maxChars) {
  const size = (width) => lines.reduce((sum, line) => sum + Math.min(line.length, width) + 1, 0);
  let width = 4000;
  while (width > 0 && size(width) > maxChars) width -= 5;
  return lines.map((line) => line.slice(0, width)).join("\n");
}

export function words({ messages, maxChars }) {
  return [...new Set(lines(messages).join(" ").split(" "))].sort().join(" ").slice(0, maxChars);
}

export const nothing = () => "x";
export const small = ({ messages }) => talk({ messages, maxChars: 3000 });
export const last = ({ messages, maxChars }) => lines(messages).join("\n").slice(-maxChars);
export const everything = ({ messages, maxChars }) => clip(lines(messages), maxChars);

export function talk({ messages, maxChars }) {
  return clip(lines(messages.filter((message) => message.toolCalls.length === 0)), maxChars);
}
