-- A codec turns values into the text that the server's types read, and back. This one is for plain columns.
local function unchanged(text)
   return text
end

return {
   encrypt_integer = tostring,
   decrypt_sum = tonumber,
   encrypt_text = unchanged,
   decrypt_text = unchanged,
}
