<!-- /var/ossec/etc/decoders/ids-plugin.xml -->
<decoder name="ids-plugin">
  <program_name>^ids-plugin$</program_name>
  <plugin_decoder>JSON_Decoder</plugin_decoder>
</decoder>
